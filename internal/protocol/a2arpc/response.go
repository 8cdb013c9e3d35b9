package a2arpc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Streams reports whether the client expects a stream.
func (c *Call) Streams() bool {
	return c.Operation == a2a.SendStreamingMessage || c.Operation == a2a.SubscribeToTask
}

// Response returns the JSON-RPC response for an answer of HTTP+JSON, and whether that holds a result.
func (c *Call) Response(status int, body []byte) (_ []byte, succeeded bool) {
	if status != http.StatusOK {
		return c.Refuse(errorOf(status, body)), false
	}
	response, err := c.result(body)
	if err != nil {
		return c.unreadable(err), false
	}
	return response, true
}

// AsStream returns a whole response as a stream of one event, for a client that reads nothing else.
func AsStream(response []byte, succeeded bool) []byte {
	event := sse.Event{Data: bytes.ReplaceAll(response, []byte("\r"), nil)} // which in JSON is only layout
	if !succeeded {
		event.Type = errorType
	}
	return event.Append(nil)
}

// responseEvent is Response within a stream. The event keeps its ID, from which a client may resume.
func (c *Call) responseEvent(event sse.Event) (_ sse.Event, err error) {
	if failure := jsonscan.Present(event.Data, "error"); failure != nil || bytes.Equal(event.Type, errorType) {
		status, _ := strconv.Atoi(string(jsonscan.Get(failure, "code")))
		return sse.Event{Type: errorType, Data: c.Refuse(errorOf(cmp.Or(status, http.StatusInternalServerError), event.Data))}, nil
	}
	event.Data, err = c.result(event.Data)
	return event, err
}

func (c *Call) result(body []byte) ([]byte, error) {
	if !json.Valid(body) {
		return nil, errors.New("it is not JSON")
	}
	write := resultOf(c.Operation)
	if c.Dialect == Current || write == nil {
		write = keep
	}
	w := c.begin(len(body))
	w.member("result", bytes.TrimSpace(body), write)
	return append(w.out, '}'), w.err
}

// unreadable returns the response for an answer that could not be translated.
func (c *Call) unreadable(why error) []byte {
	return c.Refuse(refusal(codeBadResponse, fmt.Sprintf("the agent's answer cannot be given in %v: %v", c.Binding, why)))
}

// Refuse returns the response that states an error.
func (c *Call) Refuse(e *Error) []byte {
	data := e.Data
	if c.Dialect == Older {
		data = olderData(data)
	}
	w := c.begin(len(e.Message) + len(data))
	w.literal("error", "{")
	w.literal("code", strconv.Itoa(e.Code))
	w.member("message", jsonscan.Quote(e.Message), keep)
	w.member("data", data, keep)
	return append(w.out, "}}"...)
}

func (c *Call) begin(size int) *writer {
	w := &writer{out: make([]byte, 0, size+128), older: c.Dialect == Older}
	w.write(`{"jsonrpc":"2.0"`)
	w.member("id", c.id, keep)
	return w
}

// Answering returns a Call that is good only for making the responses to one with this raw id.
func Answering(version, operation string, id []byte) *Call {
	dialect := DialectOf(a2a.Binding{Version: version, Transport: a2a.JSONRPC})
	return &Call{Dialect: cmp.Or(dialect, Current), Operation: operation, id: id}
}

// ID returns the call's raw id.
func (c *Call) ID() []byte { return c.id }

// EventData returns the data that a stream of the call has for an event of HTTP+JSON.
func (c *Call) EventData(event sse.Event) []byte {
	translated, err := c.responseEvent(event)
	if err != nil {
		return c.unreadable(err)
	}
	return translated.Data
}
