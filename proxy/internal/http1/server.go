// Package http1 is the gateway's HTTP/1.1 server.
//
// It uses fasthttp's messages over connections of its own. fasthttp's server
// reads a body before its header can be judged, never tells that a client has
// left, and keeps its buffers and a deep stack for as long as a stream is open.
package http1

import (
	"bufio"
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
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

const (
	idleTimeout = 2 * time.Minute // between requests on one connection
	// lastCall is how long after Stop a new connection may still begin its first request.
	lastCall    = time.Second
	acceptPause = 50 * time.Millisecond

	ordinaryHeader = 4 << 10

	surplusAnswer = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nThe gateway has too many connections.\n"
)

// Options set up a Server.
type Options struct {
	// Handler sets a request's Response, or calls its Stream.
	Handler func(*Request)
	Secure  *secure.Acceptor // nil for plain HTTP
	// Entrance pays for each connection, until a handler has its Visitor leave.
	Entrance *admission.Entrance

	Connections, MaxHeader int
	// RequestTimeout bounds the sending of a request, and WriteTimeout the taking of each 256 KiB.
	RequestTimeout, WriteTimeout time.Duration
	Log                          *slog.Logger
}

// A Server serves one listener.
type Server struct {
	options  Options
	listener net.Listener
	// largeReaders hold the largest header, and readers an ordinary one.
	readers, largeReaders sync.Pool

	stopping, closing context.Context // end at Stop, and lastCall after it
	stop, close       context.CancelFunc
	busy              sync.WaitGroup // the connections, and Serve
	open              atomic.Int64
	conns             sync.Map // those that are open
}

// New returns a Server, whose Serve must be called.
func New(listener net.Listener, options Options) *Server {
	s := &Server{options: options, listener: listener}
	s.readers.New = func() any { return bufio.NewReaderSize(nil, min(options.MaxHeader, ordinaryHeader)) }
	s.largeReaders.New = func() any { return bufio.NewReaderSize(nil, options.MaxHeader) }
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
	c.sit() // here, so that the lobby is never behind the listener
	go c.serve()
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
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// interrupt cuts the connections that wait in a phase. Those that come to it later have seen the stop.
func (s *Server) interrupt(phase int32) {
	for c := range s.conns.Range {
		if c := c.(*Conn); c.phase.CompareAndSwap(phase, busy) {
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
