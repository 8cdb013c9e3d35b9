// Package h2 carries the streams of an HTTP/2 connection, for the gateway's server and for its calls to upstreams.
//
// It uses the frames and HPACK of golang.org/x/net/http2, and neither its server nor its client. Those give each
// stream a goroutine whose writes wait, and buffer what nobody has paid for. Here a connection has one goroutine that
// reads and one that writes, and a stream has none: it can be sent to without waiting, and polled.
package h2

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Protocol is HTTP/2's name in ALPN.
const Protocol = "h2"

const (
	// Window is how much a peer may send on a stream that nobody reads. It is the protocol's default, as the next two are.
	Window    = 65535
	frameSize = 16 << 10
	tableSize = 4 << 10
	maxWindow = math.MaxInt32

	// parting is how long a peer has to take note of a GOAWAY, and then to hang up.
	parting = time.Second
)

var (
	// ErrRefused says that the server has not acted on a request, and will not.
	ErrRefused = errors.New("the server refused the HTTP/2 stream")

	errClosed = fmt.Errorf("the HTTP/2 connection is closed: %w", syscall.ECONNRESET)
)

// Limits bound what a connection takes.
type Limits struct {
	// Streams may be open at once. Header is the size of one, as HTTP/1.1 would write it.
	Streams, Header int
	// The connection ends if it has no stream within First, or later none for Idle.
	First, Idle time.Duration
	// Write is the time in which the peer must take each 256 KiB, of a stream and of the connection.
	Write time.Duration
}

// A Conn is one end of a connection. Its owner calls Next until that fails, and then Close.
type Conn struct {
	wire   net.Conn
	limits Limits
	client bool

	// These are the reader's.
	in      *http2.Framer
	decoder *hpack.Decoder
	greeted bool // by the peer's SETTINGS
	unacked int  // of the connection's window

	mu      sync.Mutex // also guards the streams
	streams map[uint32]*Stream
	lastID  uint32 // of the latest stream, served or not
	idle    *time.Timer
	warned  bool  // the first GOAWAY is out
	leaving bool  // no stream may begin
	err     error // once it has ended

	output
	flood floodGuard
	calls calls
}

// Accept returns the server's end, once the client has sent its preface.
func Accept(wire net.Conn, limits Limits) (*Conn, error) {
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(wire, preface); err != nil {
		return nil, err
	} else if string(preface) != http2.ClientPreface {
		return nil, errors.New("the client chose HTTP/2, and does not speak it")
	}
	_ = wire.SetReadDeadline(time.Time{}) // the limits take its place
	c := newConn(wire, limits)
	c.begin(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: uint32(limits.Streams)})
	return c, nil
}

func newConn(wire net.Conn, limits Limits) *Conn {
	c := &Conn{wire: wire, limits: limits, streams: map[uint32]*Stream{}, flood: newFloodGuard()}
	c.in, c.decoder = http2.NewFramer(nil, bufio.NewReader(wire)), hpack.NewDecoder(tableSize, nil)
	c.in.SetMaxReadFrameSize(frameSize)
	c.in.SetReuseFrames()
	c.window, c.streamWindow, c.due.L, c.wrote.L = Window, Window, &c.mu, &c.mu
	c.out, c.block = http2.NewFramer(&c.unsent, nil), new(bytes.Buffer)
	c.encoder = hpack.NewEncoder(c.block)
	c.encoder.SetMaxDynamicTableSizeLimit(0) // so that no caller's header shows in the size of another's
	return c
}

// begin opens the connection's window wide. Only the streams' own windows hold a peer back, so none can stall another.
func (c *Conn) begin(role http2.Setting) {
	c.mu.Lock()
	defer c.unlock()
	_ = c.out.WriteSettings(role, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: uint32(c.maxBlock())})
	_ = c.out.WriteWindowUpdate(0, maxWindow-Window)
	c.idle = time.AfterFunc(c.limits.First, c.leaveIfIdle)
	go c.write()
}

func (c *Conn) leaveIfIdle() {
	c.mu.Lock()
	defer c.unlock()
	if len(c.streams)+c.calls.reserved == 0 {
		c.retire()
	}
}

// Retire lets the open streams finish, and then ends the connection.
func (c *Conn) Retire() {
	c.mu.Lock()
	defer c.unlock()
	c.retire()
}

// retire warns a client first, and still serves what that sends before it answers the PING.
func (c *Conn) retire() {
	if c.client {
		c.leaving = true
		c.endIfDone()
	} else if !c.warned && !c.leaving && c.err == nil {
		c.warned = true
		_ = c.out.WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil)
		_ = c.out.WritePing(false, [8]byte{})
		time.AfterFunc(parting, func() {
			c.mu.Lock()
			defer c.unlock()
			c.goAway(http2.ErrCodeNo)
		})
	}
}

// goAway tells a client which of its streams is the last to be served.
func (c *Conn) goAway(code http2.ErrCode) {
	if !c.leaving && c.err == nil {
		c.leaving, c.lastServed = true, c.lastID
		_ = c.out.WriteGoAway(c.lastServed, code, nil)
		c.endIfDone()
	}
}

func (c *Conn) endIfDone() {
	if !c.leaving || len(c.streams)+c.calls.reserved > 0 || c.err != nil {
		return
	}
	if c.client {
		_ = c.out.WriteGoAway(0, http2.ErrCodeNo, nil)
	}
	c.end(errClosed)
}

// fail ends the connection, and tells a peer that is at fault why.
func (c *Conn) fail(cause error) {
	if code, blamed := errors.AsType[http2.ConnectionError](cause); blamed && c.err == nil {
		if !c.leaving && !c.client {
			c.lastServed = c.lastID
		}
		_ = c.out.WriteGoAway(c.lastServed, http2.ErrCode(code), nil)
	} else if errors.Is(cause, io.EOF) { // which a stream's reader would take for its end
		cause = errClosed
	}
	c.end(cause)
}

// end has the writer send what is queued, and hang up.
func (c *Conn) end(cause error) {
	if c.err != nil {
		return
	}
	c.err = cause
	c.idle.Stop()
	for _, s := range c.streams {
		s.fail(cause)
	}
}

// Close waits for the last frames to be written, and briefly for the peer to hang up: closing on
// unread bytes resets a connection, and the peer might never see them. The owner then closes the wire.
func (c *Conn) Close() {
	c.mu.Lock()
	c.end(errClosed)
	for c.due.Signal(); !c.hungUp; {
		c.wrote.Wait()
	}
	c.mu.Unlock()
	_, _ = io.CopyN(io.Discard, c.wire, 1<<20)
}
