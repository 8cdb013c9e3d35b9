package h2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/net/http2"
)

// maxCalls is how many requests a connection carries in its life. nginx takes no more
// by default, and would refuse those that are on their way when it says so.
const maxCalls = 1000

// ErrGone says that a connection was lost or retired before a request was written to it.
var ErrGone = errors.New("the HTTP/2 connection takes no more requests")

var errSilent = fmt.Errorf("the server does not answer an HTTP/2 PING: %w", net.ErrClosed)

// calls are what a client has made on a connection.
type calls struct {
	most, reserved int // at once, and not yet opened
	total          int
	promised       int  // of the connection's window, to the bodies of those reserved
	heard, pinged  bool // since the last look at the server's pulse
}

// Connect returns the client's end, once the server has stated its limits. It reads the connection, and in the end
// closes it. A server that has been silent for pulse, or up to twice that, is asked for a sign of life within pulse.
func Connect(ctx context.Context, wire net.Conn, limits Limits, pulse time.Duration) (*Conn, error) {
	c := newConn(wire, limits)
	c.client, c.calls.most = true, limits.Streams
	_, _ = c.unsent.Write([]byte(http2.ClientPreface))
	c.begin(http2.Setting{ID: http2.SettingEnablePush})
	disarm := context.AfterFunc(ctx, func() { _ = wire.Close() })
	_, err := c.Next()
	if !disarm() {
		err = os.ErrDeadlineExceeded
	} else if err == nil && c.calls.most == 0 {
		err = errors.New("it allows no streams")
	}
	if err != nil {
		_ = wire.Close()
		c.Close()
		return nil, fmt.Errorf("the server does not begin HTTP/2: %w", err)
	}
	c.checkPulse(pulse)
	go func() {
		for err := error(nil); err == nil; {
			_, err = c.Next()
		}
		c.Close()
		_ = wire.Close()
	}()
	return c, nil
}

// checkPulse finds a connection that has died in silence, on which every call would wait in vain.
func (c *Conn) checkPulse(interval time.Duration) {
	c.mu.Lock()
	defer c.unlock()
	switch silent := !c.calls.heard; {
	case c.err != nil:
		return
	case silent && c.calls.pinged:
		c.end(errSilent)
		return
	case silent:
		_ = c.out.WritePing(false, [8]byte{})
	}
	c.calls.pinged, c.calls.heard = !c.calls.heard, false
	time.AfterFunc(interval, func() { c.checkPulse(interval) })
}

// Reserve takes a place for one request with a body of that size, if there is one. Open or Release must follow.
func (c *Conn) Reserve(body int) (reserved, usable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	usable = c.err == nil && !c.leaving && c.calls.total < maxCalls
	if reserved = usable && c.hasRoom(body); reserved {
		c.calls.reserved++
		c.calls.promised += body
		c.calls.total++
	}
	return reserved, usable
}

// hasRoom lets a body join other calls only if the connection's window covers it. Most servers
// keep that narrow, so that one body which their handler does not read would hold up all later ones.
func (c *Conn) hasRoom(body int) bool {
	others := len(c.streams) + c.calls.reserved
	if others >= c.calls.most {
		return false
	} else if others == 0 || body == 0 {
		return true
	}
	free := c.window - c.calls.promised
	for _, s := range c.streams {
		free -= s.backlog.size
	}
	return body <= free
}

// Release gives up a place.
func (c *Conn) Release(body int) {
	c.mu.Lock()
	defer c.unlock()
	c.calls.reserved--
	c.calls.promised -= body
	c.idle.Reset(c.limits.Idle)
	c.endIfDone()
}

// Open sends a request, whose body it keeps. It never waits, and its only error is ErrGone. The stream must be reset in the end.
func (c *Conn) Open(fields []Field, body []byte, bodilessAnswer bool) (*Stream, error) {
	c.mu.Lock()
	defer c.unlock()
	c.calls.promised -= len(body)
	if c.calls.reserved--; c.err != nil || c.leaving {
		c.endIfDone()
		return nil, ErrGone
	}
	c.lastID = (c.lastID + 1) | 1
	s := c.newStream(c.lastID)
	s.bodiless = bodilessAnswer
	s.end(fields, body)
	return s, nil
}
