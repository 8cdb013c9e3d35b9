package adapter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

func (x *exchange) stream(first *answer) *http.Response {
	s := &nativeStream{exchange: x, answer: first, closer: closer(x.cancel)}
	if x.holds() {
		s.hold = &hold{limit: x.config.MaxHeld}
	}
	response := x.response(first.head.Status, first.head.Headers, s, -1)
	if response.Header.Get("Content-Type") == "" {
		response.Header.Set("Content-Type", sse.MediaType)
	}
	return response
}

// A nativeStream reads as the upstream's own events, each once it is verified.
type nativeStream struct {
	*exchange
	*answer // the latest
	closer

	hold         *hold   // or nil
	buffer       *[]byte // borrowed for one fill, or nil
	unread       []byte  // of the buffer
	stopped, err error   // how the latest answer ended, and the stream
}

func (s *nativeStream) Read(p []byte) (int, error) { return readEvents(p, &s.unread, s.fill) }

func (s *nativeStream) WriteTo(w io.Writer) (int64, error) { return writeEvents(w, &s.unread, s.fill) }

// A closer closes a stream by ending its exchange, and so may interrupt a Read.
type closer context.CancelCauseFunc

func (cancel closer) Close() error {
	cancel(http.ErrBodyReadAfterClose)
	return nil
}

// readEvents reads from a buffer that fill keeps from being empty.
func readEvents(p []byte, unread *[]byte, fill func() error) (int, error) {
	if err := fill(); err != nil {
		return 0, err
	}
	n := copy(p, *unread)
	*unread = (*unread)[n:]
	return n, nil
}

// writeEvents writes whole events, so that w may put a comment between writes.
func writeEvents(w io.Writer, unread *[]byte, fill func() error) (written int64, err error) {
	for err == nil {
		if err = fill(); errors.Is(err, io.EOF) {
			return written, nil
		} else if err == nil {
			var n int
			n, err = w.Write(*unread)
			written, *unread = written+int64(n), (*unread)[n:]
		}
	}
	return written, err
}

// fill waits for a seal, and restores all the events that it covers.
func (s *nativeStream) fill() error {
	if len(s.unread) > 0 {
		return nil
	}
	if s.buffer != nil {
		buffers.Put(s.buffer)
		s.buffer, s.unread = nil, nil
	}
	for s.err == nil && (len(s.unread) == 0 || s.events.Ready()) {
		if s.stopped == nil {
			var event *envelope.Event
			if event, s.stopped = s.events.Next(); s.stopped == nil {
				s.passed(event)
				s.stopped = s.restore(event)
			}
			if s.stopped != nil {
				s.tape.over.Store(errors.Is(s.stopped, io.EOF))
				s.endEvidence(s.stopped)
			}
		} else if len(s.unread) > 0 { // these need not wait for a resume
			break
		} else if s.err = s.goOn(); s.err != nil {
			s.cancel(nil)
		}
	}
	if len(s.unread) > 0 {
		if *s.buffer = s.unread[:0]; cap(s.unread) > max(256<<10, 16*len(s.unread)) { // or a busy pool would keep it for ever
			*s.buffer = nil
		}
		return nil
	}
	return s.err
}

// Streams share their buffers, so that a quiet one holds none, and a busy one gets one that is in cache.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// room returns what a fill has restored so far, to append to.
func (s *nativeStream) room() []byte {
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[]byte)
		return *s.buffer
	}
	return s.unread
}

func (s *nativeStream) restore(event *envelope.Event) (err error) {
	if err := s.checkSeals(event.Data); err != nil {
		return err
	} else if len(event.Type) == 0 {
		event.Type = s.binding.eventType
	}
	if s.hold == nil {
		s.unread = event.AppendNative(s.room())
	} else {
		s.unread, err = s.hold.pass(s.room(), *event)
	}
	return err
}

// goOn follows the end of an answer. It resumes, or returns Read's last error.
func (s *nativeStream) goOn() error {
	if errors.Is(s.stopped, io.EOF) {
		drain(s.sealed)
		_ = s.sealed.Close()
		return io.EOF
	}
	_ = s.sealed.Close()
	if s.ctx.Err() != nil {
		return s.cancelled()
	}
	next, err := s.resume(s.stopped)
	switch {
	case s.ctx.Err() != nil:
		return s.cancelled()
	case err != nil:
		return s.fail(err)
	case next.events == nil:
		return s.fail(ownFault(next.head.Status, "not_resumed", "the stream broke, and could not be resumed: %s", a2a.DescribeError(next.head.Status, next.body)))
	}
	s.answer, s.stopped = next, nil
	return nil
}

// cancelled returns Read's last error, once the context has ended.
func (s *nativeStream) cancelled() error {
	switch cause := context.Cause(s.ctx); {
	case errors.Is(cause, errCancelled):
		return io.EOF
	case errors.Is(cause, io.EOF): // the caller's own cause, which would pass for a clean end
		return s.ctx.Err()
	default:
		return cause
	}
}

// fail tells the agent of any end but a complete one.
func (s *nativeStream) fail(err error) error {
	fault := s.report(err)
	event, ok := s.route.Protocol.ErrorEvent(s.operation, fault)
	if class, failed := errors.AsType[envelope.Class](err); !ok && failed {
		return class // without the detail, which may quote what was not sealed
	} else if !ok {
		return err
	}
	if len(event.Type) == 0 {
		event.Type = s.binding.eventType
	}
	s.unread = event.Append(s.room())
	return io.EOF
}
