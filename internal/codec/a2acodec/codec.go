// Package a2acodec lets the gateway call an A2A agent as if it spoke HTTP+JSON 1.0 at the route's upstream.
//
//	card → endpoint → call
//
// The card says which bindings the agent has, and at which paths. A harmless call shows which
// of those answers. Only then is a caller's request sent, and it is sent once.
package a2acodec

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A Codec is one config's view of an agent. It implements upstream.Codec.
type Codec struct {
	client *upstream.Client
	rules  a2a.Rules
	// base is the upstream's path, which ends in a slash.
	base string

	latest    atomic.Pointer[survey] // nil at first
	surveying chan struct{}          // has room for one
}

// New returns the Codec of a route's client.
func New(client *upstream.Client, rules a2a.Rules) *Codec {
	return &Codec{client: client, rules: rules, base: client.Route.Upstream.EscapedPath(), surveying: make(chan struct{}, 1)}
}

// Succeed implements upstream.Codec. It keeps nothing, so that a reload takes a new pin up at once.
func (*Codec) Succeed(upstream.Codec) {}

// Close implements upstream.Codec.
func (*Codec) Close() {}

// Do implements upstream.Codec.
func (c *Codec) Do(ctx context.Context, request *upstream.Request, deadline time.Time) (*upstream.Response, error) {
	if path, _, _ := strings.Cut(request.Target, "?"); path == call.CardPath || path == cardAt(c.base) {
		found := c.findCard(ctx, request, deadline)
		return found.response, found.err
	}
	known, err := c.current(ctx, request, deadline)
	if err != nil {
		return nil, err
	} else if known.unservable != nil {
		return nil, notSent(known.unservable)
	}
	response, missed, err := c.call(ctx, known.endpoint, request, deadline)
	if missed {
		known.doubted.Store(true)
	}
	if err == nil && known.blind && response.Status == http.StatusNotFound && request.ID == "" {
		return sayingNoTask(response)
	}
	return response, err
}

// sayingNoTask keeps the gateway from giving a task up on a 404 from where it has only guessed the agent to be.
func sayingNoTask(response *upstream.Response) (*upstream.Response, error) {
	if body, _ := load(response); !saysNoTask.Match(body) {
		return nil, errors.New("the agent's card cannot be read, and no agent answers at the upstream's path")
	}
	return response, nil
}

// call also reports whether the answer suggests that the agent is not at that endpoint.
func (c *Codec) call(ctx context.Context, at endpoint, request *upstream.Request, deadline time.Time) (_ *upstream.Response, missed bool, _ error) {
	if at.Binding != a2a.REST {
		return c.callRPC(ctx, at, request, deadline)
	}
	moved := *request
	moved.Target = a2a.Native(at.path, a2a.Below(at.path, at.tenant)+strings.TrimPrefix(request.Target, c.base))
	response, err := c.client.Send(ctx, &moved, deadline)
	return response, err == nil && request.Method == http.MethodPost && isAbsence(response.Status), err
}

func isAbsence(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

// UserAgent marks the requests with which the gateway finds an agent.
const UserAgent = "qifeng-discovery"

// inquiry returns a GET of the gateway's own. It speaks for a request's caller, whom the server may require.
func inquiry(cause *upstream.Request, target string) *upstream.Request {
	header := map[string]string{}
	maps.Copy(header, cause.Header)
	maps.DeleteFunc(header, func(name, _ string) bool {
		return call.OfProtocol(name) && name != a2a.ExtensionsHeader || strings.HasPrefix(name, "if-")
	})
	header[a2a.VersionHeader], header["accept"], header["user-agent"] = a2a.Version, "application/json", UserAgent
	return &upstream.Request{Method: http.MethodGet, Target: target, Header: header, Caller: cause.Caller}
}
