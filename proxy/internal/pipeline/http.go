package pipeline

import (
	"context"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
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
func (httpBinding) classify(s *snapshot, c *call.Call, _ viewer) (*catalogue.View, *call.Fault) {
	for _, r := range s.config.Routes {
		_, isPlain := r.Protocol.(call.Plain)
		if c.Misses(r) || !isPlain && c.ReachesNarrower(r) {
			return nil, faultSkirting
		}
	}
	return nil, nil
}

func (httpBinding) needs(c *call.Call, _ access.Named) access.Needs { return access.NeedsOfHTTP(c) }

func (httpBinding) resource(c *call.Call) (kind, id string) { return "path", audit.Locator(c.Target) }

func (httpBinding) dialect() *guard.Dialect { return guard.Plain }

func (httpBinding) carrier(a *attempt) carrier { return &httpCall{attempt: a} }

type httpCall struct {
	*attempt
	refusingCarrier
}

func (a *httpCall) answer() (*relay.Answer, *call.Fault) {
	if fault := a.keepOffAgents(); fault != nil {
		a.unsent()
		return nil, fault
	}
	return a.forward(a.lastingIfKeyed())
}

// keepOffAgents refuses a plain call that would reach an agent where only its card says that it is.
// It is no part of classify, since it may have to ask for that card.
func (a *httpCall) keepOffAgents() *call.Fault {
	for _, r := range a.routes {
		client := r.client
		agent, isAgent := client.Codec.(*a2acodec.Codec)
		if !isAgent || !client.Route.SharesServer(a.call.Route) {
			continue
		}
		request := &upstream.Request{Target: a.call.UpstreamTarget(), Header: a.call.Header, Body: a.call.Body, Caller: &a.call.Caller}
		if claimed, err := agent.Claims(a.upstreamCtx, request, time.Now().Add(a.limits.UpstreamTimeout.Duration)); err != nil {
			return upstream.Fault(err)
		} else if claimed {
			return call.Faultf(http.StatusForbidden, "unlisted", "this may be a call to an agent, which is served only on %s", client.Route.Path).Alerting()
		}
	}
	return nil
}

// stream keeps no result for a retry, since a plain stream has no last event.
func (a *httpCall) stream(response *upstream.Response, result idempotency.Result) (relay.Last, *call.Fault) {
	if response.RequireEnd(); a.intent == nil {
		return nil, nil
	}
	context.AfterFunc(a.upstreamCtx, response.Cut)
	result = idempotency.Result{Status: result.Status, NotKept: true}
	if a.toTape != "" {
		result.Position = a.position.String()
	}
	return nil, a.settle(result)
}

func (a *httpCall) conclude(*idempotency.Result) *call.Fault { return nil }

func (a *httpCall) replay(first *idempotency.Result) (*relay.Answer, *call.Fault) {
	return &relay.Answer{Status: first.Status, Headers: first.Headers, Body: first.Body}, nil
}
