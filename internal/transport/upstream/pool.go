package upstream

import (
	"context"
	"net"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

const (
	dialTimeout = 10 * time.Second
	maxIdle     = 256
	// Node's servers close after 5 s. Closing first avoids a race that would
	// fail a request, since none is retried.
	idleTimeout = 4 * time.Second
)

var keepAliveTimeout = regexp.MustCompile(`(?i)\btimeout\s*=\s*"?(\d{1,6})`)

// idleFor stays well within the time that a Keep-Alive header allows.
func idleFor(keepAlive []byte) time.Duration {
	stated := keepAliveTimeout.FindSubmatch(keepAlive)
	if stated == nil {
		return idleTimeout
	}
	seconds, _ := strconv.Atoi(string(stated[1]))
	allowed := time.Duration(seconds) * time.Second
	return min(idleTimeout, max(allowed-time.Second, allowed/2))
}

type conn struct {
	sock.Watched
	socket *sock.Conn // below TLS, or nil if it cannot be polled
	state  secure.State
}

// oneWrite is the largest body that is copied, to go out together with its header.
const oneWrite = 16 << 10

func (c *conn) write(header, body []byte) error {
	if len(body) <= oneWrite {
		header, body = append(header, body...), nil
	}
	_, err := c.Write(header)
	if err == nil && body != nil {
		_, err = c.Write(body)
	}
	return err
}

func (c *conn) discard() { _ = c.Close() }

// A pool keeps idle HTTP/1.1 connections, and watches each for the server's closing it. HTTP/2 connections are shared.
type pool struct {
	address   string
	secure    *secure.Dialer // nil for plain HTTP
	onlyHTTP2 bool

	mu     sync.Mutex
	idle   []*conn
	shares map[string]*share // by app, of which the registry has few
	older  bool              // the latest connection speaks HTTP/1.1
	closed bool
}

func newPool(route *call.Route) *pool {
	p := &pool{address: secure.Address(route.Upstream), onlyHTTP2: route.HTTP2 == call.HTTP2Only, shares: map[string]*share{}}
	if route.Upstream.Scheme == "https" {
		client := secure.Client{TLS: route.TLS, TLCP: route.TLCP}
		p.secure = client.Dialer(route.Upstream.Hostname(), offers[route.HTTP2]...).Resuming() // idle connections are soon closed
	}
	p.older = route.HTTP2 == call.HTTP2Never || p.secure == nil && !p.onlyHTTP2
	return p
}

func (p *pool) get(ctx context.Context, request *Request, deadline time.Time) (line, error) {
	if c := p.reuse(); c != nil {
		return c, nil
	}
	if shared := p.reserve(request); shared != nil {
		return shared, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return p.connect(ctx, request)
}

// reuse also asks the socket, since under load its watcher may not yet have seen the server close it.
func (p *pool) reuse() *conn {
	for c := p.pop(); c != nil; c = p.pop() {
		if c.Unwatch() && (c.socket == nil || c.socket.Silent()) {
			return c
		}
		c.discard()
	}
	return nil
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: sock.Pollable(dialed)}
	if c.Conn = dialed; c.socket != nil {
		c.Conn = c.socket
	}
	if p.secure != nil {
		if c.Conn, c.state, err = p.secure.Handshake(ctx, c.Conn); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (p *pool) pop() (c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle[last], p.idle = p.idle[last], nil, p.idle[:last]
	}
	return c
}

// put takes back a connection whose response was read to its end.
func (p *pool) put(c *conn, keepFor time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		c.discard()
		return
	}
	c.Watch(time.Now().Add(keepFor), c.discard)
	p.idle = append(p.idle, c)
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.retireShared()
	p.mu.Unlock()
	for c := p.pop(); c != nil; c = p.pop() {
		c.discard()
	}
}
