package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/mcpinput"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

// An attempt is the carrying out of a grant, with what must be settled or given back afterwards.
type attempt struct {
	*session
	*grant
	carrier carrier

	intent   *idempotency.Intent // nil without a key
	charge   *totals.Charge      // nil without amounts
	input    *mcpinput.Call      // nil until it is needed
	position envelope.Cursor     // that its stream follows, if that can be resumed
	toTape   string              // its retryDigest, if its stream is to be recorded
	prepaid  bool                // by an earlier round of the call
}

func beginAttempt(s *session, g *grant) *attempt {
	a := &attempt{session: s, grant: g}
	a.carrier = s.binding.carrier(a)
	return a
}

// open readies a stream that has been screened.
func (a *attempt) open(answer *relay.Answer) {
	if a.shedRequest(); a.toTape != "" {
		if err := a.record(answer); err != nil {
			a.logger().Warn("a stream is not recorded, and cannot be resumed", "error", err)
			a.position = envelope.Cursor{}
		}
	}
	if a.position.Seq > 0 {
		answer.Headers[call.PositionHeader] = a.position.String()
		a.giveResources(fmt.Sprintf("stream:%x", a.position.Epoch)) // which ties the parts of a resumed stream together
	}
	answer.Source = &revocable{answer.Source, a.session} // outermost, so that what waits in the guard is stopped too
}

// shedRequest leaves an open stream with the outline of its call, and gives back the memory of the rest.
func (a *attempt) shedRequest() {
	if a.call.Operation.Round != nil {
		a.asRound()
	}
	kept := *a.grant
	kept.call, kept.catalogue = a.call.Outline(), nil
	memory.Of(a.ctx).Give(memory.BodyCopies * len(a.call.Body))
	a.grant, a.trail.call = &kept, kept.call
	a.terms.Store(&kept)
}

func (a *attempt) upstreamRequest() *upstream.Request {
	c := a.call
	request := &upstream.Request{
		Method: c.Operation.Method, Target: a2a.InTenant(c.Route.Upstream.EscapedPath(), c.UpstreamTarget(), &c.Operation),
		Header: c.UpstreamHeader(), Unsigned: map[string]string{}, Body: c.Body,
		Caller: &a.shown.Caller, ID: c.Digest.String(), BodyDigest: c.BodyDigest, Withdrawn: func() bool { return a.withdrawn.Load() != nil },
	}
	maps.Copy(request.Header, c.Operation.Header)
	maps.Copy(request.Unsigned, a.unsigned)
	if key := request.Header[keyHeader]; key != "" { // two callers may choose the same, and an upstream may remember it
		request.Header[keyHeader] = idempotency.UpstreamKey(c.Caller.Principal, key)
	}
	a.tellService(request.Header)
	if a.trace != nil && request.Header[tracing.Header] != "" {
		request.Header[tracing.Header] = a.trace.Parent()
	} else if a.trace != nil {
		request.Unsigned[tracing.Header] = a.trace.Parent()
	}
	return request
}

// lastingIfKeyed lets a call outlast a caller with a key, who will come back for the result.
func (a *attempt) lastingIfKeyed() context.Context {
	if a.intent == nil {
		return a.upstreamCtx
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(a.upstreamCtx))
	stop := context.AfterFunc(a.overdue, func() {
		a.withdraw(endOverdue) // first, or the cut would be taken for the upstream's failure
		cancel()
	})
	a.hold(func() { stop(); cancel() })
	return ctx
}

// forward calls the upstream, while ctx lasts, for an answer that is not recorded.
func (a *attempt) forward(ctx context.Context) (*relay.Answer, *call.Fault) {
	route := a.call.Route
	response, err := a.routes[route.Path].client.Do(ctx, a.upstreamRequest(), time.Now().Add(a.limits.UpstreamTimeout.Duration))
	if err != nil {
		if errors.Is(err, upstream.ErrNotSent) {
			a.unsent()
		}
		a.intent.Abandon()
		return nil, upstream.Fault(err)
	}
	if a.hearService(response); response.Status == http.StatusTooManyRequests { // which frees the key too
		a.refund()
	}
	result := idempotency.Result{Status: response.Status, Headers: response.Headers(route.ResponseHeaders), Accounts: a.accounts}
	answer := &relay.Answer{Status: result.Status, Headers: result.Headers}

	if !response.IsStream() {
		answer.Body, err = response.ReadAll(int(a.limits.ResponseBody))
		if response.Close(); err != nil {
			return nil, upstream.Fault(err)
		}
		result.Body = answer.Body
		return answer, a.settle(result)
	}
	last, fault := a.carrier.stream(response, result)
	if fault != nil {
		response.Close()
		return nil, fault
	}
	answer.Source = relay.NewUpstream(a.upstreamCtx, response, int(a.limits.Event), last)
	return answer, nil
}

// settle checks a result and keeps it for retries, before the caller sees it.
func (a *attempt) settle(result idempotency.Result) *call.Fault {
	if fault := a.carrier.conclude(&result); fault != nil {
		return fault
	}
	// The answer passes even so: the key then says "unknown", which is safe.
	if err := a.intent.Complete(result); err != nil {
		a.logger().Warn("a result could not be stored", "error", err)
	}
	return nil
}
