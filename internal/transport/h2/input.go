package h2

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

const (
	maxInterimResponses = 8
	// freeInput is how much unread input a call has paid for already.
	freeInput = 4 << 10

	errLength = Malformed("the body is not as long as its content-length says")
)

// An input is what a stream has received.
type input struct {
	header    *Header // the final one
	interim   int     // the responses before it
	bodiless  bool    // whatever length it states, as the answer to HEAD
	left      int     // of the stated length, or -1
	unread    queue
	paid      memory.Buffer
	gotEnd    bool
	malformed bool
	broken    error // why the body has no end

	credit, span int // what the peer may still send, and the most that may be unread

	deadline time.Time
	waker    sock.Waker // nil unless it is polled
	gave     bool       // in the last read
}

func (s *Stream) wake() {
	if s.changed.Broadcast(); s.waker != nil {
		s.waker.Wake()
	}
}

// unanswered is false once a server has shown that it has the request, whatever it says later.
func (s *Stream) unanswered() bool { return s.header == nil && s.interim == 0 }

func (s *Stream) onHeader(h *Header) error {
	switch {
	case s.gotEnd:
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeStreamClosed}
	case s.header != nil && (!h.last || h.pseudo), s.header == nil && s.interim == maxInterimResponses:
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeProtocol}
	case s.header != nil: // a trailer, which nobody signed or vouches for
		s.takeEnd()
	case strings.HasPrefix(h.Status, "1") && h.Status != "101" && !h.last && h.Err == nil:
		s.interim++
	default:
		s.takeHeader(h)
	}
	return nil
}

func (s *Stream) takeHeader(h *Header) {
	if s.conn.client && (s.bodiless || h.Status == "204" || h.Status == "304") || h.last && h.Length < 0 {
		h.Length = 0
	}
	if h.last && h.Length > 0 {
		h.Err = cmp.Or[error](h.Err, errLength)
	}
	if !s.conn.client && (h.Method == "" || h.Scheme == "" || h.Path == "" || h.Status != "") {
		h.Err = cmp.Or[error](h.Err, Malformed("a request has :method, :scheme and :path, and no :status"))
	}
	_, s.malformed = h.Err.(Malformed) //nolint:errorlint // it is never wrapped
	if s.header, s.left = h, h.Length; h.last {
		s.takeEnd()
	}
	s.wake()
}

func (s *Stream) onData(f *http2.DataFrame) error {
	data := f.Data()
	switch s.credit -= int(f.Length); {
	case s.gotEnd:
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeStreamClosed}
	case s.header == nil:
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeProtocol}
	case s.credit < 0:
		s.credit = 0
		return http2.StreamError{StreamID: s.id, Code: http2.ErrCodeFlowControl}
	case s.left >= 0 && len(data) > s.left:
		s.malformed = true
		s.dropInput(errLength)
		s.closeIfDone()
	case s.broken == nil:
		_, _ = s.unread.Write(data)
		s.paid.Inherit(s.unread.size - freeInput)
		fallthrough
	default:
		s.left = max(s.left-len(data), -1)
	}
	if f.StreamEnded() {
		s.takeEnd()
	}
	s.wake()
	return nil
}

func (s *Stream) takeEnd() {
	if s.gotEnd = true; s.left > 0 {
		s.malformed, s.broken = true, cmp.Or[error](s.broken, errLength)
	}
	s.wake()
	s.closeIfDone()
}

func (s *Stream) dropInput(cause error) {
	s.broken = cmp.Or(s.broken, cause)
	s.unread.clear()
	s.paid.Shrink(0)
	s.wake()
}

// Header waits for the peer's final one, until the deadline. Only the first call gets its Fields.
func (s *Stream) Header() (Header, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for s.header == nil {
		if s.err != nil {
			return Header{}, s.err
		} else if !s.await(s.deadline) {
			return Header{}, os.ErrDeadlineExceeded
		}
	}
	h := *s.header
	*s.header = Header{} // which an open stream would keep for long
	return h, nil
}

// Read gives io.EOF only at the peer's own end of the stream, and only if the body has the length that it stated.
// While it is polled, each read that gave something is followed by syscall.EAGAIN, so that other streams get their turn.
func (s *Stream) Read(p []byte) (n int, err error) {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	if s.gave && s.waker != nil {
		if s.gave = false; s.unread.size > 0 || s.ended() != nil {
			s.waker.Wake()
		}
		return 0, syscall.EAGAIN
	}
	for s.unread.size == 0 {
		if err := s.ended(); err != nil {
			return 0, err
		} else if s.invite(); s.waker != nil {
			return 0, syscall.EAGAIN
		} else if !s.await(s.deadline) {
			return 0, os.ErrDeadlineExceeded
		}
	}
	for n < len(p) && s.unread.size > 0 {
		copied := copy(p[n:], s.unread.front())
		s.unread.drop(copied)
		n += copied
	}
	s.gave = s.waker != nil
	s.paid.Shrink(max(s.unread.size-freeInput, 0))
	s.invite()
	return n, nil
}

func (s *Stream) ended() error {
	if s.gotEnd && s.broken == nil {
		return io.EOF
	}
	return cmp.Or(s.broken, s.err)
}

// Broken reports whether the input has ended otherwise than as the peer meant.
func (s *Stream) Broken() bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	err := s.ended()
	return err != nil && !errors.Is(err, io.EOF)
}

// invite lets the peer send as much as has been read, once that is worth a frame.
func (s *Stream) invite() {
	if more := s.span - s.credit - s.unread.size; more >= Window/2 && s.ended() == nil {
		s.credit += more
		_ = s.conn.out.WriteWindowUpdate(s.id, uint32(more))
	}
}

// Widen lets so many bytes be unread, for a reader that has paid for them.
func (s *Stream) Widen(bytes int) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.span = max(s.span, bytes)
}

// ChargeTo has a Hold pay for what is unread, until Reset.
func (s *Stream) ChargeTo(hold *memory.Hold) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.paid.Shrink(0)
	s.paid.Hold = hold
	s.paid.Inherit(s.unread.size - freeInput)
}

// SetDeadline is for reading. It ends the polling, unless it is zero, which is no deadline.
func (s *Stream) SetDeadline(t time.Time) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.deadline = t; !t.IsZero() {
		s.waker = nil
	}
	s.changed.Broadcast()
}

// Poll makes reads fail with syscall.EAGAIN where they would wait, and has w woken when that may have changed.
// It reports false if another is being woken already.
func (s *Stream) Poll(w sock.Waker) bool {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.waker != nil {
		return false
	}
	s.waker = w
	return true
}

// Linger drops the input, and waits briefly for its end. Some clients lose an answer that a reset follows at once.
func (s *Stream) Linger() {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	s.dropInput(errReset)
	for deadline := time.Now().Add(parting); !s.gotEnd && s.err == nil && s.credit > 0 && s.await(deadline); {
		continue
	}
}
