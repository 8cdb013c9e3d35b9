package a2arpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Request returns the JSON-RPC request for an operation that a2a.Protocol has decoded, or how a server would refuse it.
func (d *Dialect) Request(op call.Operation, query url.Values, body []byte) ([]byte, *Error) {
	method, defined := d.methods[op.Name]
	if !defined {
		return nil, &Error{Code: codeUnsupported, Message: fmt.Sprintf("the agent speaks %v, which has no %s", d.Binding, op.Name)}
	}
	w := &writer{out: make([]byte, 0, len(body)+256), older: d == Older}
	w.write(`{"jsonrpc":"2.0","id":1`) // each call has an HTTP exchange to itself
	w.text("method", method)
	switch body = bytes.TrimSpace(body); {
	case a2a.IsSend(op) && w.older:
		w.member("params", body, send)
	case a2a.IsSend(op) && op.Tenant == "":
		w.member("params", body, keep)
	case a2a.IsSend(op):
		others := jsonscan.Without(body, "tenant")
		w.member("params", others[:len(others)-1], keep)
		w.text("tenant", op.Tenant)
		w.write("}")
	case op.Name != a2a.GetExtendedAgentCard || !w.older:
		w.lookup(op, query, body)
	}
	if w.write("}"); w.err != nil {
		return nil, &Error{Code: codeInvalidParams, Message: w.err.Error()}
	}
	return w.out, nil
}

// queryNames are the parameters that HTTP+JSON has in the query.
var queryNames = map[string][]string{
	a2a.GetTask:   {"historyLength"},
	a2a.ListTasks: {"contextId", "status", "pageSize", "pageToken", "historyLength", "statusTimestampAfter", "includeArtifacts"},
}

// lookup writes the parameters of what is not a send.
func (w *writer) lookup(op call.Operation, query url.Values, body []byte) {
	w.literal("params", "{")
	w.text("id", op.Resource)
	w.text("tenant", op.Tenant)
	for _, name := range queryNames[op.Name] {
		switch value := query.Get(name); {
		case value == "":
		case name == "pageSize", name == "historyLength":
			number, err := strconv.Atoi(value)
			if w.literal(name, strconv.Itoa(number)); err != nil {
				w.fail(fmt.Errorf("%s must be a whole number", name))
			}
		case name == "includeArtifacts":
			included, err := strconv.ParseBool(value)
			if w.literal(name, strconv.FormatBool(included)); err != nil {
				w.fail(fmt.Errorf("%s must be true or false", name))
			}
		default:
			w.text(name, value)
		}
	}
	if op.Cancels {
		w.member("metadata", jsonscan.Get(body, "metadata"), keep)
	}
	w.write("}")
}

// ErrNoResponse says that a server's answer is not JSON-RPC at all.
var ErrNoResponse = errors.New("the answer is not a JSON-RPC response")

// Result returns what a server's response holds: a result as HTTP+JSON has it, or an error.
func (d *Dialect) Result(operation string, response []byte) ([]byte, *Error, error) {
	var values [3][]byte
	if !json.Valid(response) || jsonscan.PickInto(values[:], response, "jsonrpc", "result", "error") != nil ||
		values[0] == nil || (values[1] == nil) == (values[2] == nil) {
		return nil, nil, ErrNoResponse
	}
	if values[2] != nil {
		failure := new(Error)
		if json.Unmarshal(values[2], failure) != nil {
			return nil, nil, ErrNoResponse
		}
		return nil, failure, nil
	}
	write := resultOf(operation)
	if d == Current || write == nil {
		return values[1], nil, nil
	}
	w := &writer{out: make([]byte, 0, len(response))}
	if write(w, values[1]); w.err != nil {
		return nil, nil, fmt.Errorf("in a result of %v, %w", d.Binding, w.err)
	}
	return w.out, nil, nil
}

// resultOf returns nil for a card, which is pinned as the agent gave it.
func resultOf(operation string) convert {
	switch operation {
	case a2a.GetTask, a2a.CancelTask:
		return task.write
	case a2a.GetExtendedAgentCard:
		return nil
	}
	return payload
}

var errorType = []byte("error")

// event returns a server's event as HTTP+JSON has it.
func (d *Dialect) event(event sse.Event) (sse.Event, error) {
	result, failure, err := d.Result(a2a.SubscribeToTask, event.Data)
	if failure != nil {
		_, body := failure.HTTP()
		return sse.Event{Type: errorType, Data: body}, nil
	}
	return sse.Event{Data: result}, err
}
