package tlcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// alertPatience is how long a peer that does not read may hold up a last alert.
const alertPatience = 5 * time.Second

// A Conn is a TLCP connection. As with a tls.Conn, one goroutine may read while another writes,
// a Read that has timed out can be tried again, and a Write that has failed cannot.
type Conn struct {
	transport
	config *Config
	role   func(*handshake) error

	handshaking  sync.Mutex
	handshakeErr error
	state        ConnectionState
	established  atomic.Bool

	in     inbound
	unread []byte // plaintext in the buffer of in, and under its lock
	out    direction
}

// transport lends a Conn its addresses and deadlines, without exporting the connection beneath.
type transport = net.Conn

// Client returns the client's side of a connection. The handshake runs when it is first needed.
func Client(conn net.Conn, config *Config) *Conn { return newConn(conn, config, (*handshake).asClient) }

// Server returns the server's side of a connection. The handshake runs when it is first needed.
func Server(conn net.Conn, config *Config) *Conn { return newConn(conn, config, (*handshake).asServer) }

func newConn(conn net.Conn, config *Config, role func(*handshake) error) *Conn {
	return &Conn{transport: conn, config: config, role: role, in: inbound{source: conn}}
}

// NetConn returns the connection beneath.
func (c *Conn) NetConn() net.Conn { return c.transport }

// ConnectionState is empty until the handshake has succeeded.
func (c *Conn) ConnectionState() ConnectionState {
	if !c.established.Load() {
		return ConnectionState{}
	}
	return c.state
}

// Handshake runs the handshake, unless it has run. Any failure is final.
func (c *Conn) Handshake() error { return c.HandshakeContext(context.Background()) }

// HandshakeContext is Handshake, but closes the connection if ctx ends first.
func (c *Conn) HandshakeContext(ctx context.Context) error {
	if c.established.Load() {
		return nil
	}
	stop := context.AfterFunc(ctx, func() { _ = c.transport.Close() })
	defer stop()
	c.handshaking.Lock()
	defer c.handshaking.Unlock()
	if c.established.Load() || c.handshakeErr != nil {
		return c.handshakeErr
	}
	// Nothing else touches in or out before established is set.
	h := newHandshake(c)
	err := c.role(h)
	if c.in.release(); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.handshakeErr = c.fail(err)
		return c.handshakeErr
	}
	c.state = h.state
	c.state.HandshakeComplete = true
	c.established.Store(true)
	return nil
}

// Read gives at most one record's data. It may use all of p as scratch space.
func (c *Conn) Read(p []byte) (int, error) {
	if err := c.Handshake(); err != nil || len(p) == 0 {
		return 0, err
	}
	c.in.Lock()
	defer c.in.Unlock()
	if len(c.unread) == 0 {
		if err := c.readData(p); err != nil {
			c.in.release()
			return 0, err
		}
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
		c.in.release()
	}
	return n, nil
}

func (c *Conn) readData(scratch []byte) error {
	if c.in.err != nil {
		return c.in.err
	}
	kind, plaintext, err := c.in.next(scratch)
	switch {
	case err != nil:
	case kind == recordData:
		c.unread = plaintext
	case kind == recordHandshake:
		err = refuse(alertNoRenegotiation, "the peer tried to renegotiate")
	default:
		err = refuse(alertUnexpectedMessage, "a ChangeCipherSpec came after the handshake")
	}
	switch err.(type) { //nolint:errorlint // ours are not wrapped here, and those from beneath must pass as they are
	case *refusal, Alert:
		c.in.err = c.fail(err)
		return c.in.err
	}
	return err
}

// fail ends the writing too, with an alert if the fault was found here.
func (c *Conn) fail(err error) error {
	err = fmt.Errorf("tlcp: %w", err)
	if !c.out.TryLock() {
		_ = c.SetWriteDeadline(time.Now().Add(alertPatience)) // a Write is under way, which the peer may have stalled
		c.out.Lock()
	}
	defer c.out.Unlock()
	if r, ok := errors.AsType[*refusal](err); ok {
		_ = c.sendLastAlert(levelFatal, r.alert)
	}
	c.out.err = err
	return err
}

func (c *Conn) Write(p []byte) (n int, err error) {
	if err := c.Handshake(); err != nil {
		return 0, err
	}
	c.out.Lock()
	defer c.out.Unlock()
	for n < len(p) {
		part := p[n:min(len(p), n+maxPlaintext)]
		if err := c.send(recordData, part); err != nil {
			return n, err
		}
		n += len(part)
	}
	return n, c.out.err
}

// send writes one record, under the lock of out.
func (c *Conn) send(kind byte, plaintext []byte) error {
	if c.out.err != nil {
		return c.out.err
	}
	borrowed := buffers.Get().(*buffer)
	defer buffers.Put(borrowed)
	record, err := c.out.appendRecord(borrowed[:0], kind, plaintext)
	if err == nil {
		_, err = c.transport.Write(record)
	}
	c.out.err = err
	return err
}

func (c *Conn) sendLastAlert(level byte, alert Alert) error {
	if c.out.err != nil {
		return nil
	}
	_ = c.SetWriteDeadline(time.Now().Add(alertPatience)) // on a closed connection the write fails too
	err := c.send(recordAlert, []byte{level, byte(alert)})
	c.out.err = net.ErrClosed
	return err
}

// CloseWrite tells the peer that no more will be written. It leaves the connection beneath open.
func (c *Conn) CloseWrite() error {
	if !c.established.Load() {
		return errors.New("tlcp: CloseWrite before the handshake has ended")
	}
	c.out.Lock()
	defer c.out.Unlock()
	return c.sendLastAlert(levelWarning, alertCloseNotify)
}

// Close tells the peer first, unless a Write is under way, which it then interrupts.
func (c *Conn) Close() error {
	if c.established.Load() && c.out.TryLock() {
		_ = c.sendLastAlert(levelWarning, alertCloseNotify) // the peer may have left
		c.out.Unlock()
	}
	return c.transport.Close()
}
