package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
)

// pulse is how long a shared connection may be silent before its server is asked whether it is there.
const pulse = 15 * time.Second

var sharedLimits = h2.Limits{Streams: 256, Header: maxHeader, First: idleTimeout, Idle: idleTimeout, Write: 30 * time.Second}

// offers are those of ALPN.
var offers = map[call.HTTP2Use][]string{call.HTTP2IfAgreed: {h2.Protocol, "http/1.1"}, call.HTTP2Only: {h2.Protocol}}

var errNoHTTP2 = &Unservable{Reason: "the upstream does not agree on HTTP/2 in its handshake: leave out the route's http2"}

// A dialing is a connection on its way, which may have room for those that wait for it.
type dialing struct {
	done chan struct{}
	err  error // if they would fare no better
}

// A share is one app's HTTP/2 connections. No other app uses them, since a server
// may end a whole connection over one call's large header, or over many that are cancelled.
type share struct {
	conns   []*h2.Conn
	dialing *dialing // or nil
}

// shareOf needs the pool to be locked, as the share does. Requests for no caller have one of their own.
func (p *pool) shareOf(request *Request) *share {
	var app string
	if request.Caller != nil {
		app = request.Caller.App
	}
	if p.shares[app] == nil {
		p.shares[app] = new(share)
	}
	return p.shares[app]
}

func (p *pool) reserve(request *Request) line {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shareOf(request).reserve(len(request.Body))
}

// reserve returns a place on the oldest connection that has one, or nil.
func (s *share) reserve(body int) line {
	for i := 0; i < len(s.conns); {
		switch reserved, usable := s.conns[i].Reserve(body); {
		case reserved:
			return sharedLine{s.conns[i], body}
		case usable:
			i++
		default:
			s.conns[i].Retire()
			s.conns = slices.Delete(s.conns, i, i+1)
		}
	}
	return nil
}

// connect dials one connection at a time for an app, unless the server is known to need one for each call.
func (p *pool) connect(ctx context.Context, request *Request) (line, error) {
	for {
		p.mu.Lock()
		s := p.shareOf(request)
		free, awaited := s.reserve(len(request.Body)), s.dialing
		own := &dialing{done: make(chan struct{})}
		if free == nil && awaited == nil && !p.older {
			s.dialing = own
		}
		if p.mu.Unlock(); free != nil {
			return free, nil
		} else if awaited == nil {
			return p.dialFor(ctx, request, own)
		}
		if !retry.Await(ctx, awaited.done) {
			return nil, ctx.Err()
		} else if awaited.err != nil {
			return nil, awaited.err
		}
	}
}

func (p *pool) dialFor(ctx context.Context, request *Request, d *dialing) (line, error) {
	began := time.Now()
	own, shared, err := p.dialEither(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(d.done)
	s := p.shareOf(request)
	if s.dialing == d {
		s.dialing = nil
	}
	if err != nil {
		if deadline, _ := ctx.Deadline(); ctx.Err() == nil && (!isTimeout(err) || deadline.Sub(began) > dialTimeout) {
			d.err = err
		}
		return nil, err
	}
	if p.older = shared == nil; p.older {
		return own, nil
	}
	if reserved, _ := shared.Reserve(len(request.Body)); !reserved {
		shared.Retire()
		return nil, errors.New("the server ended the HTTP/2 connection at once")
	}
	s.conns = append(s.conns, shared)
	return sharedLine{shared, len(request.Body)}, nil
}

// dialEither returns a connection of the version that was agreed.
func (p *pool) dialEither(ctx context.Context) (*conn, *h2.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	c, err := p.dial(ctx)
	switch {
	case err != nil:
		return nil, nil, err
	case c.state.ALPN == h2.Protocol, p.onlyHTTP2 && p.secure == nil:
		shared, err := h2.Connect(ctx, c.Conn, sharedLimits, pulse)
		return nil, shared, err
	case p.onlyHTTP2:
		c.discard()
		return nil, nil, errNoHTTP2
	}
	return c, nil, nil
}

// retireShared lets their calls finish. A connection that is dialled later ends once it is idle.
func (p *pool) retireShared() {
	for _, s := range p.shares {
		for _, conn := range s.conns {
			conn.Retire()
		}
		s.conns = nil
	}
}
