package http1

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

const (
	lingerTime  = time.Second
	lingerBytes = 16 << 20

	notTLSAnswer = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port speaks TLS: use https.\n"
)

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16<<10) }}

// The phases of a connection, as far as a stop must know them.
const (
	busy  int32 = iota
	fresh       // before its first request
	idle
)

// A Conn is a client's connection.
type Conn struct {
	// State is what the handshake settled, such as the client's certificate.
	secure.State
	Visitor *admission.Visitor

	server   *Server
	socket   *socket
	wire     sock.Watched // above TLS, where a closing alert is not mistaken for data
	hangup   hangup
	used     bool
	phase    atomic.Int32
	due      time.Time    // the end of the request
	received atomic.Int64 // below TLS, since it last sat down
}

func newConn(s *Server, accepted net.Conn) *Conn {
	c := &Conn{server: s, socket: newSocket(accepted, s.options.WriteTimeout)}
	from, _ := accepted.RemoteAddr().(*net.TCPAddr)
	c.Visitor = s.options.Entrance.Arrive(from.AddrPort().Addr(), c.Cut)
	c.wire.Conn = c.socket
	return c
}

// RemoteAddr returns the address of the other end.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// Cut ends the connection at once, and may interrupt anything.
func (c *Conn) Cut() { c.socket.cut() }

// serve answers requests until the connection ends, or a stream takes it over.
func (c *Conn) serve() {
	for again := true; again; {
		r := newRequest(c)
		if again = c.await(r.reader); again {
			r.readHeader()
			c.server.options.Handler(r)
			again = c.answer(r)
		}
		stream := r.stream
		if r.recycle(); stream != nil {
			c.socket.setEager(true)
			stream((*Stream)(c), func(err error) { c.endStream(err, again) })
			return
		}
	}
	c.close()
}

// await waits for the first byte of a request, and starts the time that it has.
func (c *Conn) await(reader *bufio.Reader) bool {
	options, first := &c.server.options, !c.used
	patience, interruption, phase := idleTimeout, c.server.stopping, idle
	if c.used = true; first {
		patience, interruption, phase = options.RequestTimeout, c.server.closing, fresh
	} else {
		c.sit()
	}
	if c.phase.Store(phase); interruption.Err() != nil {
		return false
	}
	c.expectWithin(patience)
	if first && options.Secure != nil && !c.handshake() {
		return false
	}
	if _, err := reader.Peek(1); err != nil {
		return false
	}
	if !first {
		c.expectWithin(options.RequestTimeout)
	}
	return c.phase.CompareAndSwap(phase, busy)
}

func (c *Conn) expectWithin(patience time.Duration) {
	c.due = time.Now().Add(patience)
	_ = c.wire.SetReadDeadline(c.due) // on a closed connection the read fails too
}

func (c *Conn) handshake() bool {
	if c.Visitor.AwaitTurn(nil) != nil {
		return false
	}
	secured, state, err := c.server.options.Secure.Accept(metered{c.socket, &c.received, c.Visitor.Grow})
	if err == nil {
		c.wire.Conn, c.State = secured, state
		return true
	}
	if errors.Is(err, io.EOF) { // a load balancer's probe
		return false
	}
	c.server.options.Log.Info("the "+string(state.Protocol)+" handshake failed", "client", c.RemoteAddr(), "error", err)
	if errors.Is(err, secure.ErrPlain) {
		_, _ = io.WriteString(c.socket, notTLSAnswer)
	}
	linger(c.socket.Conn) // under TLS 1.3 the client is sending its request by now
	return false
}

// answer writes a response, or a stream's header, and reports whether another request may follow.
func (c *Conn) answer(r *Request) (again bool) {
	unread := r.reader != nil && !r.skipBody() // what is left of it must not pass for the next request
	if unread || r.Header.ConnectionClose() || c.server.stopping.Err() != nil {
		r.Response.SetConnectionClose()
	}
	w := writers.Get().(*bufio.Writer)
	w.Reset(&c.wire)
	if r.Response.SkipBody = r.Header.IsHead(); r.stream == nil {
		_ = r.Response.Write(w) // Flush reports it
	} else {
		r.Response.Header.SetContentLength(-1)
		_ = r.Response.Header.Write(w)
	}
	err := w.Flush()
	w.Reset(nil)
	writers.Put(w)
	if err != nil {
		c.Cut()
	} else if unread {
		linger(c.socket.Conn)
	}
	return err == nil && !r.Response.ConnectionClose()
}

func (c *Conn) close() {
	c.socket.setEager(true) // a closing alert is not worth waiting for
	if c.hangup.stop != nil {
		c.hangup.stop()
	}
	_ = c.wire.Close()
	_ = c.Visitor.Leave()
	c.server.conns.Delete(c)
	c.server.open.Add(-1)
	c.server.busy.Done()
}

// linger lets a refused client finish sending. Closing on unread bytes resets
// the connection, and the client might never see why.
func linger(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.CopyN(io.Discard, conn, lingerBytes)
	}
}
