package proxy

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// handle is the pipeline: verify → decode → authorise → deduplicate → forward → seal.
func (g *gateway) handle(ctx *fasthttp.RequestCtx) {
	request, err := g.admit(ctx)
	if err != nil {
		g.refuse(ctx, err)
		return
	}
	// An upstream must not act on a request whose answer could not be sealed.
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		g.refuse(ctx, fmt.Errorf("%w: %w", envelope.Unavailable, err))
		return
	}

	// From here on every answer is sealed.
	c, fault := call.Decode(request, g.routes)
	x := g.begin(ctx, c)
	var answer *relay.Answer
	if fault == nil {
		fault = x.authorise()
	}
	if fault == nil {
		answer, fault = x.deduplicate()
	}
	if fault == nil && answer == nil {
		answer, fault = x.dispatch()
	}
	if fault == nil {
		fault = x.seal(answer)
	}
	if fault != nil {
		x.sealFault(fault)
	}
	if !ctx.Response.IsBodyStream() {
		x.finish()
	}
}

// dispatch gets the answer: through the task ledger, or straight from the upstream.
func (x *exchange) dispatch() (*relay.Answer, *call.Fault) {
	c := x.call
	switch c.Operation.Name {
	case a2a.SendMessage, a2a.SendStreamingMessage:
		intent := x.intent
		x.intent = nil // the turn outlives the exchange
		return x.tasks.Send(x.upstreamCtx, c, x.upstreamRequest(), intent)
	case a2a.SubscribeToTask:
		return x.tasks.Subscribe(x.upstreamCtx, c)
	case a2a.ListTasks:
		return x.tasks.List(x.upstreamCtx, c, x.upstreamRequest())
	}
	answer, fault := x.forward()
	if fault == nil && c.Operation.Name == a2a.CancelTask && answer.Status == http.StatusOK {
		// A resting task has no recorder to see this. A later subscriber would try again.
		_, _ = x.tasks.Refresh(x.upstreamCtx, history.Task{Route: c.Route.Path, ID: c.Operation.Resource}, envelope.Cursor{})
	}
	return answer, fault
}
