package pipeline

import (
	"context"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

var faultSkirting = call.Faultf(http.StatusForbidden, "unlisted", "this path is served only on its own route, as that spells it").Alerting()

// httpBinding serves routes that are just HTTP.
type httpBinding struct{ refusing }

// classify refuses a call that a wider plain route would carry past another's class and
// guard: to a server of another protocol, or to another spelling of a narrower route's path.
func (httpBinding) classify(x *exchange) *call.Fault {
	c := x.call
	for _, r := range x.routes {
		_, isPlain := r.Protocol.(call.Plain)
		if c.Misses(r) || !isPlain && len(r.Upstream.Path) > len(c.Route.Upstream.Path) && c.Reaches(r) {
			return faultSkirting
		}
	}
	return nil
}

func (httpBinding) needs(c *call.Call, _ access.Named) access.Needs { return access.NeedsOfHTTP(c) }

func (httpBinding) resource(c *call.Call) (kind, id string) { return "path", audit.Locator(c.Target) }

func (httpBinding) answer(x *exchange) (*relay.Answer, *call.Fault) {
	if fault := x.keepOffAgents(); fault != nil {
		x.unsent()
		return nil, fault
	}
	return x.forward(x.lastingIfKeyed())
}

// stream keeps nothing for a retry, since a plain stream has no last event.
func (httpBinding) stream(x *exchange, response *upstream.Response, result idempotency.Result) (relay.Last, *call.Fault) {
	if response.RequireEnd(); x.intent == nil {
		return nil, nil
	}
	context.AfterFunc(x.upstreamCtx, response.Cut)
	return nil, x.conclude(idempotency.Result{Status: result.Status, NotKept: true})
}

func (httpBinding) conclude(*exchange, *idempotency.Result) *call.Fault { return nil }

func (httpBinding) replay(_ *exchange, first *idempotency.Result) (*relay.Answer, *call.Fault) {
	return &relay.Answer{Status: first.Status, Headers: first.Headers, Body: first.Body}, nil
}

func (httpBinding) dialect() *guard.Dialect { return guard.Plain }
