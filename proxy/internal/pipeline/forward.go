package pipeline

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

func (x *exchange) upstreamRequest() *upstream.Request {
	c := x.call
	request := &upstream.Request{
		Method: c.Operation.Method, Target: c.UpstreamTarget(), Header: c.UpstreamHeader(), Body: c.Body,
		Caller: &c.Caller, ID: x.call.Digest.String(), BodyDigest: c.BodyDigest, Unsigned: map[string]string{},
		Withdrawn: func() bool { return x.withdrawn.Load() != nil },
	}
	request.Target = a2a.InTenant(c.Route.Upstream.EscapedPath(), request.Target, &c.Operation)
	maps.Copy(request.Header, c.Operation.Header)
	x.scopeKey(request.Header)
	for _, name := range []string{"traceparent", "tracestate"} { // the profile's only unsigned ones
		if value := x.http.Header.Peek(name); len(value) > 0 && request.Header[name] == "" {
			request.Unsigned[name] = string(value)
		}
	}
	if x.trace != nil && request.Header[tracing.Header] != "" {
		request.Header[tracing.Header] = x.trace.Parent()
	} else if x.trace != nil {
		request.Unsigned[tracing.Header] = x.trace.Parent()
	}
	return request
}

// lastingIfKeyed lets a call outlast a caller with a key, who will come back for the result.
func (x *exchange) lastingIfKeyed() context.Context {
	if x.intent == nil {
		return x.upstreamCtx
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(x.upstreamCtx))
	stop := context.AfterFunc(x.overdue, cancel)
	x.held = append(x.held, func() { stop(); cancel() })
	return ctx
}

// forward calls the upstream, while ctx lasts, for an answer that is not recorded.
func (x *exchange) forward(ctx context.Context) (*relay.Answer, *call.Fault) {
	route := x.call.Route
	response, err := x.upstreams[route.Path].Do(ctx, x.upstreamRequest(), time.Now().Add(x.limits.UpstreamTimeout.Duration))
	if err != nil {
		if errors.Is(err, upstream.ErrNotSent) {
			x.unsent()
		}
		x.intent.Abandon()
		return nil, upstream.Fault(err)
	}
	if response.Status == http.StatusTooManyRequests { // which frees the key too
		x.refund()
	}
	result := idempotency.Result{Status: response.Status, Headers: response.Headers(route.ResponseHeaders), Accounts: x.accounts}
	answer := &relay.Answer{Status: result.Status, Headers: result.Headers}

	if !response.IsStream() {
		answer.Body, err = response.ReadAll(int(x.limits.ResponseBody))
		if response.Close(); err != nil {
			return nil, upstream.Fault(err)
		}
		result.Body = answer.Body
		return answer, x.conclude(result)
	}
	last, fault := x.binding.stream(x, response, result)
	if fault != nil {
		response.Close()
		return nil, fault
	}
	answer.Source = relay.NewUpstream(x.upstreamCtx, response, int(x.limits.Event), last)
	return answer, nil
}

// conclude checks a result and keeps it for retries, before the caller sees it.
func (x *exchange) conclude(result idempotency.Result) *call.Fault {
	if fault := x.binding.conclude(x, &result); fault != nil {
		return fault
	}
	// The answer passes even so: the key then says "unknown", which is safe.
	if err := x.intent.Complete(result); err != nil {
		x.logger().Warn("a result could not be stored", "error", err)
	}
	return nil
}
