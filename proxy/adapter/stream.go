package adapter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

func (x *exchange) verifyStream(answer *http.Response) (*http.Response, error) {
	events := x.verifier.Stream(answer.Body)
	head, err := events.Head()
	if err != nil {
		_ = answer.Body.Close()
		return nil, err
	}
	response := x.response(head.Status, head.Headers, &nativeStream{exchange: x, sealed: answer.Body, events: events}, -1)
	if response.Header.Get("Content-Type") == "" {
		response.Header.Set("Content-Type", sse.MediaType)
	}
	return response, nil
}

// A nativeStream reads as the upstream's own events, each once it is verified.
type nativeStream struct {
	*exchange
	sealed io.ReadCloser
	events *envelope.StreamReader
	closed atomic.Bool

	buffer, unread []byte
	err            error
}

func (s *nativeStream) Read(p []byte) (int, error) {
	if err := s.fill(); err != nil {
		return 0, err
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// WriteTo writes whole events, so that w may put a comment between writes.
func (s *nativeStream) WriteTo(w io.Writer) (written int64, err error) {
	for err == nil {
		if err = s.fill(); errors.Is(err, io.EOF) {
			return written, nil
		} else if err == nil {
			var n int
			n, err = w.Write(s.unread)
			written, s.unread = written+int64(n), s.unread[n:]
		}
	}
	return written, err
}

// fill waits for a seal, and restores all the events that it covers.
func (s *nativeStream) fill() error {
	if len(s.unread) > 0 {
		return nil
	}
	s.buffer = s.buffer[:0]
	for s.err == nil && (len(s.buffer) == 0 || s.events.Ready()) {
		if event, err := s.events.Next(); err != nil {
			s.err = s.end(err)
		} else {
			s.buffer = event.AppendNative(s.buffer)
		}
	}
	if s.unread = s.buffer; len(s.unread) > 0 {
		return nil
	}
	return s.err
}

// end tells the agent of any end but a complete one, and returns Read's last error.
func (s *nativeStream) end(err error) error {
	defer func() { _ = s.sealed.Close() }()
	switch {
	case errors.Is(err, io.EOF):
		drain(s.sealed)
		return io.EOF
	case s.closed.Load():
		return http.ErrBodyReadAfterClose
	case s.request.Context().Err() != nil:
		return context.Cause(s.request.Context())
	}
	fault := s.report(err)
	event, ok := s.route.Protocol.ErrorEvent(s.operation, fault)
	if class, failed := errors.AsType[envelope.Class](err); !ok && failed {
		return class // without the detail, which may quote what was not sealed
	} else if !ok {
		return err
	}
	s.buffer = event.Append(s.buffer)
	return io.EOF
}

// Close may interrupt a Read.
func (s *nativeStream) Close() error {
	s.closed.Store(true)
	return s.sealed.Close()
}
