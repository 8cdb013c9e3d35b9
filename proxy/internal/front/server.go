// Package front accepts the gateway's connections and makes their handshakes. It counts
// them, has the lobby pay for them and stops them, whichever version of HTTP they then speak.
package front

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

const (
	// IdleTimeout is how long a connection may be without a request, after its first.
	IdleTimeout = 2 * time.Minute
	// lastCall is how long after Stop a new connection may still begin its first request.
	lastCall    = time.Second
	acceptPause = 50 * time.Millisecond

	surplusAnswer = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nThe gateway has too many connections.\n"
)

// Options set up a Server.
type Options struct {
	// Serve gets each connection after its handshake, on a goroutine of its own. It, or what it starts, must close it.
	Serve  func(*Conn)
	Secure *secure.Acceptor // nil for plain HTTP
	// Entrance pays for each connection, until a handler has its Visitor leave.
	Entrance *admission.Entrance

	Connections int
	// RequestTimeout bounds the sending of a request, and WriteTimeout the taking of each 256 KiB.
	RequestTimeout, WriteTimeout time.Duration
	Log                          *slog.Logger
}

// A Server serves one listener.
type Server struct {
	options  Options
	listener net.Listener

	stopping, closing context.Context // end at Stop, and lastCall after it
	stop, close       context.CancelFunc
	busy              sync.WaitGroup // the connections, and Serve
	open              atomic.Int64
	conns             sync.Map // those that are open
}

// New returns a Server, whose Serve must be called.
func New(listener net.Listener, options Options) *Server {
	s := &Server{options: options, listener: listener}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.closing, s.close = context.WithCancel(context.Background())
	s.busy.Add(1)
	return s
}

// Connections returns how many are open.
func (s *Server) Connections() int { return int(s.open.Load()) }

// Serve returns nil after Stop.
func (s *Server) Serve() error {
	defer s.busy.Done()
	for {
		accepted, err := s.listener.Accept()
		switch {
		case err == nil:
			s.take(accepted)
		case s.stopping.Err() != nil:
			return nil
		case mayPass(err):
			s.options.Log.Error("cannot accept connections for now", "error", err)
			if !errors.Is(err, syscall.EMFILE) || !s.options.Entrance.MakeWay() {
				time.Sleep(acceptPause)
			}
		default:
			return err
		}
	}
}

// mayPass is true of a shortage, and of one connection's network error, which Linux reports through accept.
func mayPass(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && errno != syscall.EBADF && errno != syscall.EINVAL && errno != syscall.ENOTSOCK
}

func (s *Server) take(accepted net.Conn) {
	if s.Connections() >= s.options.Connections && !s.options.Entrance.MakeWay() {
		if s.options.Secure == nil { // a handshake would make the others wait
			_, _ = io.WriteString(accepted, surplusAnswer)
		}
		_ = accepted.Close()
		return
	}
	s.open.Add(1)
	s.busy.Add(1)
	c := newConn(s, accepted)
	s.conns.Store(c, nil)
	c.Sit(seatMemory) // here, so that the lobby is never behind the listener
	go c.open()
}

// Stop closes the listener and the idle connections, and waits for the others while ctx lasts.
func (s *Server) Stop(ctx context.Context) error {
	s.stop()
	s.interrupt(idle)
	time.AfterFunc(lastCall, func() {
		s.close()
		s.interrupt(fresh)
	})
	_ = s.listener.Close()
	done := make(chan struct{})
	go func() {
		s.busy.Wait()
		close(done)
	}()
	if !retry.Await(ctx, done) {
		return ctx.Err()
	}
	return nil
}

// interrupt cuts the connections that wait in a phase. Those that come to it later have seen the stop.
func (s *Server) interrupt(phase int32) {
	for c := range s.conns.Range {
		if c := c.(*Conn); c.phase.CompareAndSwap(phase, interrupted) {
			c.Cut()
		}
	}
}

// Cut follows a Stop that gave up. It ends every connection, and waits for
// their handlers and streams, which the caller must have told to return.
func (s *Server) Cut() {
	for c := range s.conns.Range {
		c.(*Conn).Cut()
	}
	s.busy.Wait()
}
