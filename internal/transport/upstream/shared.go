package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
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

// reserve returns a place on the oldest shared connection that has one, or nil.
func (p *pool) reserve() line {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reserveLocked()
}

func (p *pool) reserveLocked() line {
	for i := 0; i < len(p.shared); {
		switch reserved, usable := p.shared[i].Reserve(); {
		case reserved:
			return sharedLine{p.shared[i]}
		case usable:
			i++
		default:
			p.shared[i].Retire()
			p.shared = slices.Delete(p.shared, i, i+1)
		}
	}
	return nil
}

// connect dials one connection at a time, unless the server is known to need one for each call.
func (p *pool) connect(ctx context.Context) (line, error) {
	for {
		p.mu.Lock()
		free, awaited := p.reserveLocked(), p.dialing
		own := &dialing{done: make(chan struct{})}
		if free == nil && awaited == nil && !p.older {
			p.dialing = own
		}
		if p.mu.Unlock(); free != nil {
			return free, nil
		} else if awaited == nil {
			return p.dialFor(ctx, own)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-awaited.done:
			if awaited.err != nil {
				return nil, awaited.err
			}
		}
	}
}

func (p *pool) dialFor(ctx context.Context, d *dialing) (line, error) {
	began := time.Now()
	own, shared, err := p.dialEither(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	defer close(d.done)
	if p.dialing == d {
		p.dialing = nil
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
	if reserved, _ := shared.Reserve(); !reserved {
		shared.Retire()
		return nil, errors.New("the server ended the HTTP/2 connection at once")
	}
	p.shared = append(p.shared, shared)
	return sharedLine{shared}, nil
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
	for _, shared := range p.shared {
		shared.Retire()
	}
	p.shared = nil
}
