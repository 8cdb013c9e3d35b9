// Package multiplex is an http.RoundTripper for one server, which uses HTTP/2 wherever a handshake agrees on it.
//
// net/http does that only over its own TLS, dials once for each request of a burst, and sends some requests
// again. Here it gets connections that are ready, one at a time, and a request that has been written is
// repeated only if the server has refused its stream, which by RFC 9113, 8.7 says that nothing has acted on it.
package multiplex

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// idleTimeout ends before the gateway's two minutes.
	idleTimeout = time.Minute
	// maxOffers is how often a server may refuse one request.
	maxOffers = 3
)

// Offer is what a Dial is to offer by ALPN.
var Offer = []string{"h2", "http/1.1"}

// A Dial opens a connection that is ready for HTTP, within a time of its own, and returns what ALPN agreed.
type Dial func(context.Context) (conn net.Conn, alpn string, err error)

// errShared says that nothing has been sent, and that an HTTP/2 connection may have room.
var errShared = errors.New("the server speaks HTTP/2")

// A Transport is safe for concurrent use. A request must state its ContentLength, and have a Body that is in memory.
type Transport struct {
	dial  Dial
	http1 *http.Transport
	pulse time.Duration

	mu      sync.Mutex
	shared  []*shared
	older   bool     // the latest connection speaks HTTP/1.1
	dialing *dialing // or nil
}

// A dialing is a connection on its way, which may have room for those that wait for it.
type dialing struct {
	done chan struct{}
	err  error
}

// New returns a Transport. A server that has been silent for pulse on an HTTP/2 connection must answer a PING within pulse.
func New(dial Dial, pulse time.Duration) *Transport {
	t := &Transport{dial: dial, pulse: pulse}
	t.http1 = &http.Transport{
		DialContext: t.connect, DialTLSContext: t.connect,
		DisableCompression: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: idleTimeout, ReadBufferSize: 16 << 10,
	}
	return t
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	body := make([]byte, request.ContentLength)
	if request.Body != nil {
		_, err := io.ReadFull(request.Body, body)
		if err = errors.Join(err, request.Body.Close()); err != nil {
			return nil, err
		}
	}
	for refusals := 0; ; {
		offer := *request // without GetBody, net/http repeats nothing itself
		if offer.GetBody = nil; offer.Body != nil {
			offer.Body = io.NopCloser(bytes.NewReader(body))
		}
		response, err := t.send(&offer)
		if refused(err) && refusals+1 < maxOffers {
			refusals++
		} else if !errors.Is(err, errShared) {
			return response, err
		}
	}
}

func (t *Transport) send(request *http.Request) (*http.Response, error) {
	if conn := t.reserve(); conn != nil {
		return conn.send(request)
	}
	return t.http1.RoundTrip(request)
}

// reserve takes a place on the oldest connection that has one.
func (t *Transport) reserve() *shared {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shared = slices.DeleteFunc(t.shared, (*shared).spent)
	for _, conn := range t.shared {
		if conn.reserve() {
			return conn
		}
	}
	return nil
}

// connect dials one connection at a time, unless the server is known to need one for each request.
func (t *Transport) connect(ctx context.Context, _, _ string) (net.Conn, error) {
	t.mu.Lock()
	own, awaited := &dialing{done: make(chan struct{})}, t.dialing
	room := slices.ContainsFunc(t.shared, (*shared).hasRoom)
	if !room && awaited == nil && !t.older {
		t.dialing = own
	}
	if t.mu.Unlock(); room {
		return nil, errShared
	} else if awaited == nil {
		return t.dialFor(ctx, own)
	}
	if <-awaited.done; awaited.err != nil {
		return nil, awaited.err
	}
	return t.connect(ctx, "", "")
}

// dialFor outlasts the request that began it, since others may be waiting.
func (t *Transport) dialFor(ctx context.Context, d *dialing) (net.Conn, error) {
	var added *shared
	conn, alpn, err := t.dial(context.WithoutCancel(ctx))
	if err == nil && alpn == Offer[0] {
		added, err = share(conn, t.pulse)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	defer close(d.done)
	if d.err = err; t.dialing == d {
		t.dialing = nil
	}
	if err != nil {
		return nil, err
	} else if t.older = added == nil; t.older {
		return conn, nil
	}
	t.shared = append(t.shared, added)
	return nil, errShared
}

// CloseIdleConnections also has the HTTP/2 connections closed that are in use, once their requests have ended.
func (t *Transport) CloseIdleConnections() {
	t.http1.CloseIdleConnections()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, conn := range t.shared {
		conn.retire()
	}
	t.shared = nil
}
