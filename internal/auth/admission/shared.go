package admission

import (
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// A Shared is a connection that carries many requests at once. Each is a Visitor of its own, and waits and is paid
// for as a connection would be. The connection sits in the lobby until one has become a call, whose app then pays for it.
type Shared struct {
	bytes int
	sit   func()

	mu    sync.Mutex // also guards conn
	conn  *Visitor
	calls int
	hold  *memory.Hold // while there are any
}

// Share has a connection carry streams. It costs an app so many bytes, and sit has the lobby pay for it.
func (v *Visitor) Share(bytes int, sit func()) *Shared {
	sit()
	return &Shared{conn: v, bytes: bytes, sit: sit}
}

// Arrive returns the Visitor for a new stream, for which Depart must be called. cut ends that, from any goroutine.
func (s *Shared) Arrive(cut func()) *Visitor {
	s.mu.Lock()
	defer s.mu.Unlock()
	conn := s.conn
	return &Visitor{entrance: conn.entrance, seat: seat{cut: cut, gone: make(chan struct{})}, from: conn.from, proven: conn.proven, as: conn.as, shared: s}
}

// Depart is for a stream that has ended.
func (s *Shared) Depart(stream *Visitor) {
	_ = stream.Leave()
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream.calling {
		s.calls--
	}
	if s.calls == 0 {
		s.hold.Release()
		s.hold = nil
		s.sit()
	}
}

func (s *Shared) beginCall(stream *Visitor, call *memory.Hold) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == 0 {
		if err := s.conn.Leave(); err != nil {
			return err
		}
		s.hold = call.Inherit(s.bytes)
	}
	s.calls, stream.calling = s.calls+1, true
	return nil
}

// learn has later streams start from what one has shown. A nil Shared is a connection without streams.
func (s *Shared) learn(stream *Visitor) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conn.proven, s.conn.as = stream.proven, stream.as
	}
}
