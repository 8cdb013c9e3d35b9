package a2arpc

import (
	"errors"
	"io"
	"syscall"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// keptBuffer is the most that a Stream holds while it waits.
const keptBuffer = 4 << 10

// A Stream reads as another with each event translated. What arrives together is passed on together.
type Stream struct {
	events    *sse.Reader
	translate func(sse.Event) (sse.Event, error)
	// unreadable gives the data of the error event that ends the stream, if an event cannot be translated. Without it, the read fails.
	unreadable func(error) []byte

	buffer, unread []byte
	err            error
}

// ServerStream turns a server's JSON-RPC stream into that of HTTP+JSON.
func (d *Dialect) ServerStream(events *sse.Reader) *Stream {
	return &Stream{events: events, translate: d.event}
}

// ClientStream turns a stream of HTTP+JSON into the call's.
func (c *Call) ClientStream(src io.Reader) *Stream {
	return &Stream{events: sse.NewReader(src, envelope.MaxBody), translate: c.responseEvent, unreadable: c.unreadable}
}

func (s *Stream) Read(p []byte) (int, error) {
	if err := s.fill(); err != nil {
		return 0, err
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// WriteTo writes whole events, so that w may put a comment between writes.
func (s *Stream) WriteTo(w io.Writer) (written int64, err error) {
	for s.fill() == nil {
		n, err := w.Write(s.unread)
		if written, s.unread = written+int64(n), nil; err != nil {
			return written, err
		}
	}
	if errors.Is(s.err, io.EOF) {
		return written, nil
	}
	return written, s.err
}

func (s *Stream) fill() error {
	if len(s.unread) > 0 {
		return nil
	} else if s.err != nil {
		return s.err
	}
	if s.buffer, s.unread = s.buffer[:0], nil; cap(s.buffer) > keptBuffer {
		s.buffer = nil
	}
	var event sse.Event
	if event, s.err = s.events.Next(); errors.Is(s.err, syscall.EAGAIN) { // from a source that is polled
		s.buffer, s.err = nil, nil
		return syscall.EAGAIN
	} else if s.err != nil && s.events.InsideEvent() {
		s.buffer = append(s.buffer, "data:"...) // so that our reader, too, knows that an event was cut
	}
	for more := s.err == nil; more; event, more = s.events.Buffered() {
		translated, err := s.translate(event)
		if s.err = err; err != nil {
			if s.unreadable != nil {
				s.buffer, s.err = sse.Event{Type: errorType, Data: s.unreadable(err)}.Append(s.buffer), io.EOF
			}
			break
		}
		s.buffer = translated.Append(s.buffer)
	}
	if s.unread = s.buffer; len(s.unread) > 0 {
		return nil
	}
	return s.err
}
