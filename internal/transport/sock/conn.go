package sock

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A Waker is told that there may be something to do. Wake must not block.
type Waker interface{ Wake() }

// A Bell is the Waker of a goroutine, which receives from it.
type Bell chan struct{}

// NewBell returns one that keeps a wake until it is received.
func NewBell() Bell { return make(Bell, 1) }

// Wake implements Waker.
func (b Bell) Wake() { retry.Nudge(b) }

// A Conn is a TCP connection for one reader at a time. It waits as any other does, until it is polled.
type Conn struct {
	local, remote net.Addr

	mu      sync.Mutex
	waiting *waiting // nil while it is polled
	fd      uintptr  // this and the next two belong to the polling
	ticket  ticket
	waker   Waker
	closed  bool

	readable, hungUp atomic.Bool
}

// A file is a socket in Go's poller.
type file interface {
	io.WriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Pollable returns conn as a Conn, or nil if this package cannot use it.
func Pollable(conn net.Conn) *Conn {
	if Of(conn) == nil {
		return nil
	}
	return &Conn{local: conn.LocalAddr(), remote: conn.RemoteAddr(), waiting: waitOn(conn.(*net.TCPConn))}
}

// Poll makes reads fail with syscall.EAGAIN where they would wait, and has w woken when
// that may have changed. It lasts until a deadline is set. Only the reader may call it.
func (c *Conn) Poll(w Waker) (ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.waiting == nil {
		return false
	}
	// A twin takes the socket's place, which is the only way out of Go's poller.
	err := net.ErrClosed
	if _ = c.waiting.socket.Control(func(fd uintptr) { c.fd, err = duplicate(fd) }); err != nil {
		return false
	}
	if c.ticket, err = watch(c.fd, true, c); err != nil {
		_ = closeDescriptor(c.fd)
		return false
	}
	_ = c.waiting.Close()
	c.waiting, c.waker = nil, w
	c.readable.Store(true)
	return true
}

func (c *Conn) notice(hungUp bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		c.hungUp.Store(hungUp)
		c.readable.Store(true)
		c.waker.Wake()
	}
}

// Readable reports whether a polled connection may have input.
func (c *Conn) Readable() bool { return c.readable.Load() }

// Silent reports whether a connection that is not polled has neither input nor an end. If it has input, a byte of that is lost.
func (c *Conn) Silent() (silent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.waiting; w != nil {
		_ = w.socket.Control(func(fd uintptr) {
			_, err := read(fd, make([]byte, 1))
			silent = errors.Is(err, syscall.EAGAIN)
		})
	}
	return silent
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.mu.Lock()
	if w := c.waiting; w != nil {
		c.mu.Unlock()
		return w.read(p)
	}
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	} else if !c.readable.Load() {
		return 0, syscall.EAGAIN
	}
	// A short read has emptied the socket, which saves asking again. But an end that came with the input is not reported twice.
	n, err := read(c.fd, p)
	c.readable.Store(err == nil && (n == 0 || n == len(p) || c.hungUp.Load()))
	return outcome(n, err)
}

func outcome(n int, err error) (int, error) {
	switch {
	case n > 0:
		return n, nil
	case err == nil:
		return 0, io.EOF
	case errors.Is(err, syscall.EAGAIN):
		return 0, syscall.EAGAIN
	}
	return 0, os.NewSyscallError("read", err)
}

// Write does not wait on a polled connection, where only TLS has anything to say.
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	if w := c.waiting; w != nil {
		c.mu.Unlock()
		return w.Write(p)
	}
	defer c.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	} else if n := Write(c.fd, p); n < len(p) {
		return n, io.ErrShortWrite
	}
	return len(p), nil
}

// Close wakes the reader of a polled connection.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	} else if c.closed = true; c.waiting != nil {
		return c.waiting.Close()
	}
	c.stopPolling()
	return closeDescriptor(c.fd)
}

func (c *Conn) stopPolling() {
	c.ticket.forget()
	unwatch(c.fd)
	c.readable.Store(true)
	c.waker.Wake()
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline ends the polling, unless t is zero. Only the reader may do that.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil && (t.IsZero() || c.closed) {
		return nil
	} else if c.waiting == nil {
		c.stopPolling()
		c.waiting, c.waker = waitOn(os.NewFile(c.fd, "tcp")), nil
	}
	return c.waiting.SetReadDeadline(t)
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		return nil
	}
	return c.waiting.SetWriteDeadline(t)
}

// A waiting is a socket whose reads wait.
type waiting struct {
	file
	socket  syscall.RawConn
	attempt func(fd uintptr) bool

	into []byte
	n    int
	err  error
}

func waitOn(f file) *waiting {
	w := &waiting{file: f}
	w.socket, _ = f.SyscallConn()
	w.attempt = func(fd uintptr) (done bool) { // bound once, so that a read allocates nothing
		w.n, w.err = read(fd, w.into)
		return !errors.Is(w.err, syscall.EAGAIN)
	}
	return w
}

func (w *waiting) read(p []byte) (int, error) {
	w.into = p
	err := w.socket.Read(w.attempt)
	if w.into = nil; err != nil {
		return 0, err
	}
	return outcome(w.n, w.err)
}
