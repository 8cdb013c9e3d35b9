package front

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

const (
	lingerTime  = time.Second
	lingerBytes = 16 << 20

	notTLSAnswer = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port speaks TLS: use https.\n"
)

// The phases of a connection, as far as a stop must know them.
const (
	busy  int32 = iota
	fresh       // before its first request
	idle
	interrupted
)

// A Conn is a client's connection.
type Conn struct {
	// State is what the handshake settled, such as the client's certificate.
	secure.State
	Visitor *admission.Visitor
	// Wire is above TLS, and Socket below.
	Wire   net.Conn
	Socket *Socket
	// Due is the deadline for reading.
	Due time.Time

	server   *Server
	phase    atomic.Int32
	received atomic.Int64 // below TLS, since it was last settled
}

func newConn(s *Server, accepted net.Conn) *Conn {
	c := &Conn{server: s, Socket: newSocket(accepted, s.options.WriteTimeout)}
	from, _ := accepted.RemoteAddr().(*net.TCPAddr)
	c.Wire, c.Visitor = c.Socket, s.options.Entrance.Arrive(from.AddrPort().Addr(), c.Cut)
	return c
}

// Request returns one that has only what the connection says of it.
func (c *Conn) Request() *inbound.Request {
	return &inbound.Request{From: c.Socket.RemoteAddr(), Certificate: c.Certificate, Protocol: c.Protocol, Visitor: c.Visitor}
}

// Stopping ends when the server is told to stop.
func (c *Conn) Stopping() context.Context { return c.server.stopping }

// open starts the time that the handshake and the first request have together.
func (c *Conn) open() {
	options := &c.server.options
	c.phase.Store(fresh)
	c.expectWithin(options.RequestTimeout)
	if c.server.closing.Err() == nil && (options.Secure == nil || c.handshake()) {
		options.Serve(c)
	} else {
		c.Close()
	}
}

func (c *Conn) handshake() bool {
	if c.Visitor.AwaitTurn(nil) != nil {
		return false
	}
	secured, state, err := c.server.options.Secure.Accept(metered{c.Socket, &c.received, c.Visitor.Grow})
	if err == nil {
		c.Wire, c.State = secured, state
		return true
	}
	if errors.Is(err, io.EOF) { // a load balancer's probe
		return false
	}
	c.server.options.Log.Info("the "+string(state.Protocol)+" handshake failed", "client", c.Socket.RemoteAddr(), "error", err)
	if errors.Is(err, secure.ErrPlain) {
		_, _ = io.WriteString(c.Socket, notTLSAnswer)
	}
	c.Linger() // under TLS 1.3 the client is sending its request by now
	return false
}

// Begin follows the first byte of a request, and starts the time that it has. From here on a stop
// leaves the connection to its server. It reports false if one has come first.
func (c *Conn) Begin() bool {
	was := c.phase.Swap(busy)
	if was == idle {
		c.expectWithin(c.server.options.RequestTimeout)
	}
	return was != interrupted
}

// Rest precedes the wait for another request, and reports false if there is to be none.
func (c *Conn) Rest() bool {
	c.Settle()
	c.Sit(seatMemory)
	c.phase.Store(idle)
	c.expectWithin(IdleTimeout)
	return c.server.stopping.Err() == nil
}

func (c *Conn) expectWithin(patience time.Duration) {
	c.Due = time.Now().Add(patience)
	_ = c.Socket.SetReadDeadline(c.Due) // on a closed connection the read fails too
}

// Cut ends the connection at once, and may interrupt anything.
func (c *Conn) Cut() { c.Socket.cut() }

// Linger lets a refused client finish sending. Closing on unread bytes resets
// the connection, and the client might never see why.
func (c *Conn) Linger() {
	conn := c.Socket.Conn
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.CopyN(io.Discard, conn, lingerBytes)
	}
}

// Close is the last that is done with a connection.
func (c *Conn) Close() {
	c.Socket.SetEager(true) // a closing alert is not worth waiting for
	_ = c.Wire.Close()
	_ = c.Visitor.Leave()
	c.server.conns.Delete(c)
	c.server.open.Add(-1)
	c.server.busy.Done()
}
