// Package upstream calls the bank's servers.
//
// For HTTP/1.1 it uses fasthttp's messages over connections of its own, because fasthttp's
// client cannot be cancelled while it waits, keeps one deadline for a whole stream,
// normalises paths and retries. For HTTP/2 it uses package h2. It sends a request again only
// if an HTTP/2 server has refused its stream, which by RFC 9113, 8.7 says that nothing has acted on it.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// maxOffers is how often a server may refuse one request.
const maxOffers = 3

// ErrNotSent says that the server cannot have acted on the request.
var ErrNotSent = errors.New("the request was not sent")

// ErrBusy says that the route has no room for another call.
var ErrBusy = fmt.Errorf("%w: the route's concurrency is used up", ErrNotSent)

// A Request is forwarded byte for byte.
type Request struct {
	Method, Target string
	// Header is vouched for, and Unsigned is only passed on.
	Header, Unsigned map[string]string
	Body             []byte

	// Caller is for whom it is sent. ID is that of the caller's request, and a
	// request of the gateway's own has none. BodyDigest is given where it is known already.
	Caller     *identity.Caller
	ID         string
	BodyDigest envelope.Digest
	// Withdrawn, if set, has the last word before the request is written.
	Withdrawn func() bool
}

func (r *Request) own() bool { return r.ID == "" }

// A Client calls one route's server.
type Client struct {
	Route *call.Route
	// Codec, if any, must be set before the first call.
	Codec Codec
	// Servers has a Client for each of the Route's, if that gathers.
	Servers []*Client
	// MaxEvent and MaxBody bound what a Codec reads to translate it.
	MaxEvent, MaxBody int
	// Memory, if set, pays for the responses that no call under way does.
	Memory *memory.Budget

	voucher *upstreamctx.Signer // or nil
	pool    *pool
	calls   *atomic.Int64
	health  *health
}

// NewClient returns a Client. With a voucher, it tells the server who is calling.
func NewClient(route *call.Route, voucher *upstreamctx.Signer) *Client {
	return &Client{Route: route, MaxEvent: envelope.MaxBody, MaxBody: envelope.MaxBody, voucher: voucher, pool: newPool(route), calls: new(atomic.Int64), health: new(health)}
}

// Upstreams returns a Client for each of the Route's.
func (c *Client) Upstreams() []*Client {
	if c.Route.Gathers() {
		return c.Servers
	}
	return []*Client{c}
}

// Succeed has the calls of an earlier Client count towards this one's concurrency,
// and keeps its sessions if the server is the same. It must precede Do.
func (c *Client) Succeed(earlier *Client) {
	if c.calls = earlier.calls; c.Codec != nil && c.Route.Upstream.String() == earlier.Route.Upstream.String() {
		c.Codec.Succeed(earlier.Codec)
	}
}

// Close closes the idle connections, and those in use as they come back.
func (c *Client) Close() {
	if c.Codec != nil {
		c.Codec.Close()
	}
	c.health.listener.Store(nil)
	c.pool.close()
}

// Do sends a request and reads the response's header. The deadline covers the
// body too, unless the caller moves it. Cancelling ctx cuts the connection, or the HTTP/2 stream.
func (c *Client) Do(ctx context.Context, request *Request, deadline time.Time) (*Response, error) {
	place := &place{calls: c.calls}
	// The gateway's own calls follow or cancel what is running already, so they always go.
	// Gathered servers each have a limit of their own, so that a slow one cannot use up the others'.
	if c.calls.Add(1) > int64(c.Route.Concurrency) && !request.own() && !c.Route.Gathers() {
		place.leave()
		return nil, ErrBusy
	}
	response, err := c.Follow(ctx, request, deadline)
	if c.health.watch(ctx, request, response, err); err != nil {
		place.leave()
		return nil, err
	}
	response.place, place.disarm = place, context.AfterFunc(ctx, place.leave)
	return response, nil
}

// A place is a call's in the route's concurrency. A nil one is none.
type place struct {
	calls  *atomic.Int64
	left   atomic.Bool
	disarm func() bool
}

func (p *place) leave() {
	if p != nil && !p.left.Swap(true) {
		p.calls.Add(-1)
	}
}

// Follow is Do without a place in the route's concurrency, for the gateway's own watch on a server.
func (c *Client) Follow(ctx context.Context, request *Request, deadline time.Time) (*Response, error) {
	send := c.Send
	if c.Codec != nil {
		send = c.Codec.Do
	}
	response, err := send(ctx, request, deadline)
	if err == nil {
		c.meter(ctx, request, response)
	}
	return response, err
}

// Send is Do for a Codec: it translates nothing, and takes no place in the route's concurrency.
func (c *Client) Send(ctx context.Context, request *Request, deadline time.Time) (*Response, error) {
	response, err := c.offer(ctx, request, deadline)
	for tries := 1; tries < maxOffers && errors.Is(err, h2.ErrRefused); tries++ {
		response, err = c.offer(ctx, request, deadline)
	}
	if err != nil {
		return nil, err
	}
	if c.Codec != nil && response.Status/100 == 3 && response.Status != http.StatusNotModified {
		response.Cut()
		response.Close()
		return nil, redirected(response)
	}
	c.meter(ctx, request, response)
	return response, nil
}

// offer writes a request at most once.
func (c *Client) offer(ctx context.Context, request *Request, deadline time.Time) (*Response, error) {
	for {
		line, err := c.pool.get(ctx, request, deadline)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		if request.Withdrawn != nil && request.Withdrawn() {
			line.discard()
			return nil, fmt.Errorf("%w: its caller's authority was withdrawn", ErrNotSent)
		}
		if response, err := line.exchange(ctx, c, request, deadline); !errors.Is(err, h2.ErrGone) {
			return response, err
		}
	}
}

// A line carries one request: it is an HTTP/1.1 connection, or a place on an HTTP/2 one. Just one of its methods is called.
type line interface {
	// exchange sends the request, and reads the response's header.
	exchange(ctx context.Context, c *Client, request *Request, deadline time.Time) (*Response, error)
	discard()
}

// describe returns a request's target, and has each of its headers set, but for the host. A later one replaces an earlier one.
func (c *Client) describe(request *Request, set func(name, value string)) (target string) {
	target = withQuery(request.Target, c.Route.Upstream.RawQuery)
	set("Accept-Encoding", "identity")
	if len(request.Body) > 0 || request.Method != http.MethodGet && request.Method != http.MethodHead {
		set("Content-Length", strconv.Itoa(len(request.Body)))
	}
	for name, value := range request.Header {
		set(name, value)
	}
	for name, value := range request.Unsigned {
		set(name, value)
	}
	if c.voucher != nil {
		set(upstreamctx.Header, c.vouchFor(request, target))
	}
	return target
}

// withQuery puts the route's query first, since some servers read only so many parameters: Node's, 1,000.
func withQuery(target, query string) string {
	if query == "" {
		return target
	} else if path, callers, has := strings.Cut(target, "?"); has {
		return path + "?" + query + "&" + callers
	}
	return target + "?" + query
}

func (c *Client) vouchFor(r *Request, target string) string {
	digest := r.BodyDigest
	if digest == (envelope.Digest{}) {
		digest = sm3.Sum(r.Body)
	}
	return c.voucher.Sign(upstreamctx.Request{
		Audience: c.Route.Upstream.Host, Method: r.Method, Target: target, Header: r.Header, BodyDigest: digest,
		Caller: r.Caller, RequestID: r.ID, ByGateway: r.own(),
	})
}
