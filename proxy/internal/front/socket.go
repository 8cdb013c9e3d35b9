package front

import (
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// writePiece is what a client must take within the write timeout.
const writePiece = 256 << 10

// A Socket lies below TLS. While it is eager its writes never wait, so that
// whoever has a seal can send it on without waking the stream's own goroutine.
type Socket struct {
	net.Conn
	timeout time.Duration

	raw     syscall.RawConn // nil if every write may wait
	attempt func(fd uintptr) bool

	mu       sync.Mutex // TLS may write an alert at any time
	eager    bool
	offered  []byte // what attempt has yet to write
	backlog  []byte
	flushing bool
}

func newSocket(conn net.Conn, timeout time.Duration) *Socket {
	s := &Socket{Conn: conn, timeout: timeout, raw: sock.Of(conn)}
	if s.raw != nil { // or the kernel would hold megabytes for each client that has stopped reading
		sock.LimitUnsent(s.raw, writePiece)
	}
	s.attempt = func(fd uintptr) bool { // bound once, so that a write allocates nothing
		s.offered = s.offered[sock.Write(fd, s.offered):]
		return true
	}
	return s
}

// SetEager says whether writes are to keep what the client does not take at once, for Flush.
func (s *Socket) SetEager(eager bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eager = eager
}

// Write leaves any error to the write that waits, which meets it again.
func (s *Socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	inTurn := len(s.backlog) == 0 && !s.flushing
	if s.offered = p; inTurn && s.raw != nil {
		_ = s.raw.Write(s.attempt)
	}
	rest, wait := s.offered, inTurn && !s.eager
	if s.offered = nil; !wait {
		s.backlog = append(s.backlog, rest...)
	}
	s.mu.Unlock()
	if wait && len(rest) > 0 {
		if err := s.writeSlowly(rest); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Behind reports whether Flush is due.
func (s *Socket) Behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.backlog) > 0
}

// Flush waits for the client to take what was written.
func (s *Socket) Flush() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.backlog) > 0 && err == nil {
		due := s.backlog
		s.backlog, s.flushing = nil, true
		s.mu.Unlock()
		err = s.writeSlowly(due)
		s.mu.Lock()
		s.flushing = false
	}
	return err
}

// Hangup is sock.Hangup.
func (s *Socket) Hangup(onGone func()) (stop func()) { return sock.Hangup(s.raw, onGone) }

func (s *Socket) writeSlowly(p []byte) error {
	defer func() { _ = s.SetWriteDeadline(time.Time{}) }()
	for piece := range slices.Chunk(p, writePiece) {
		_ = s.SetWriteDeadline(time.Now().Add(s.timeout)) // on a closed connection the write fails too
		if _, err := s.Conn.Write(piece); err != nil {
			s.reset() // or a later write could follow the gap
			return err
		}
	}
	return nil
}

// cut leaves a client that has kept up what is on its way.
func (s *Socket) cut() {
	s.mu.Lock()
	behind := len(s.backlog) > 0 || s.flushing
	s.mu.Unlock()
	if behind {
		s.reset()
	} else {
		_ = s.Close()
	}
}

// reset drops what the kernel has yet to send. After a mere close it would hold
// megabytes for as long as the client cared to read on, even a revoked one.
func (s *Socket) reset() {
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = s.Close()
}
