package adapter

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A reply is the verified answer to one of a translation's requests.
type reply struct {
	*http.Response
	whole  []byte
	events *sse.Reader // nil if it came whole
}

func (t *translation) post(ctx context.Context, request *http.Request) (*reply, error) {
	response, err := t.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	} else if response.ContentLength < 0 {
		return &reply{Response: response, events: sse.NewReader(response.Body, envelope.MaxBody)}, nil
	}
	whole, err := io.ReadAll(response.Body)
	return &reply{Response: response, whole: whole}, err
}

// each gives visit the reply's messages until it wants no more, and sends on what that returns.
// It may be called again for the rest. Without a stream to send to, visit must return nothing.
func (r *reply) each(out *madeStream, visit func(mcp.Inbound) (send []byte, more bool)) error {
	if r.events == nil {
		if len(r.whole) == 0 || out == nil {
			return nil
		}
		message, _ := visit(mcp.ReadInbound(r.whole))
		return out.send(message)
	}
	for {
		event, err := r.events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var batch []byte
		more := true
		for buffered := true; buffered; {
			var message []byte
			message, more = visit(mcp.ReadInbound(event.Data))
			if batch, buffered = appendMessage(batch, message), false; more {
				event, buffered = r.events.Buffered()
			}
		}
		if err := out.write(batch); err != nil || !more {
			return err
		}
	}
}

// settle makes a streamed reply whole: it keeps the response to the request with that id.
func (r *reply) settle(id []byte) error {
	err := r.each(nil, func(m mcp.Inbound) ([]byte, bool) {
		if m.Answers(id) {
			r.whole = bytes.Clone(m.Data)
		}
		return nil, true
	})
	r.events = nil
	return err
}

func appendMessage(dst, message []byte) []byte {
	if len(message) == 0 {
		return dst
	}
	return sse.Event{Type: messageEvent, Data: message}.Append(dst)
}

// A madeStream is an answer whose events the adapter writes itself.
type madeStream struct {
	closer
	ctx     context.Context
	batches chan []byte   // of whole events
	done    chan struct{} // closed once err is set
	err     error
	unread  []byte
}

// makeStream answers with what produce sends. That has a goroutine, and must end with the exchange.
func (t *translation) makeStream(header http.Header, produce func(*madeStream) error) *http.Response {
	s := &madeStream{closer: closer(t.cancel), ctx: t.ctx, batches: make(chan []byte), done: make(chan struct{})}
	go func() {
		if s.err = produce(s); s.err == nil || errors.Is(s.err, errCancelled) {
			s.err = io.EOF
		}
		close(s.done)
		t.cancel(nil)
	}()
	response := t.response(http.StatusOK, nil, s, -1)
	response.Header = header
	header.Set("Content-Type", sse.MediaType)
	return response
}

// send takes a message that may have come whole, and so with a CR, which in JSON is only layout.
func (s *madeStream) send(message []byte) error {
	return s.write(appendMessage(nil, bytes.ReplaceAll(message, []byte("\r"), nil)))
}

func (s *madeStream) write(batch []byte) error {
	if len(batch) == 0 {
		return nil
	}
	return retry.Send(s.ctx, s.batches, batch)
}

func (s *madeStream) fill() error {
	if len(s.unread) > 0 {
		return nil
	}
	select {
	case s.unread = <-s.batches:
		return nil
	case <-s.done:
		return s.err
	}
}

func (s *madeStream) Read(p []byte) (int, error) { return readEvents(p, &s.unread, s.fill) }

func (s *madeStream) WriteTo(w io.Writer) (int64, error) { return writeEvents(w, &s.unread, s.fill) }
