package gateway

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/front"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
)

// handle is the pipeline: verify → decode → identify → classify → authorise → audit → deduplicate → forward → screen → seal.
func (e *edition) handle(r *front.Request) {
	arrived := time.Now()
	request, err := e.admit(r)
	if now := e.current.Load(); err == nil && now != e { // a slow body must not keep an old config alive
		e, err = now, now.verifier.Readmit(request)
	}
	if err != nil {
		if !e.serveUnsigned(r) {
			e.refuse(r, rand.Text(), err)
		}
		return
	}
	// An upstream must not act on a request whose answer could not be sealed.
	if err := e.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		e.refuse(r, request.Digest.String(), fmt.Errorf("%w: %w", envelope.Unavailable, err))
		return
	}

	// From here on every answer is sealed.
	c, fault := call.Decode(request, e.routes)
	x, decoded := e.begin(r, c), fault == nil
	x.beginTrace(arrived)
	answer := e.metadata(c.Method, c.Authority, c.Target)
	if answer != nil {
		fault = nil
	} else if fault == nil {
		answer, fault = x.serve()
	}
	x.trace.Stage("seal")
	if fault == nil {
		fault = x.seal(answer)
	}
	if fault != nil {
		x.sealFault(fault)
	}
	x.reportAnswer(arrived, decoded)
	if !x.streams.Load() {
		x.finish()
	}
}

// serve gets the answer to a well-formed call. The upstream hears of none that a check refuses.
func (x *exchange) serve() (*relay.Answer, *call.Fault) {
	x.trace.Stage("authorise")
	if fault := firstFault(
		x.identify, x.spend, x.checkOrigin, x.classify, x.checkAgentRules, x.authorise, x.checkArguments,
		x.postGuard, x.settleTerms, x.reserveStream, x.intend,
	); fault != nil {
		return nil, fault
	}
	x.trace.Stage("upstream")
	answer, fault := x.deduplicate()
	if fault == nil && answer == nil {
		answer, fault = x.dispatch()
	}
	return x.screen(answer, fault)
}

func firstFault(checks ...func() *call.Fault) *call.Fault {
	for _, check := range checks {
		if fault := check(); fault != nil {
			return fault
		}
	}
	return nil
}

// dispatch gets the answer: through the task ledger, or straight from the upstream.
func (x *exchange) dispatch() (*relay.Answer, *call.Fault) {
	c := x.call
	if list, lists := mcp.Lists[c.Operation.Name]; lists {
		return x.list(list)
	}
	switch c.Operation.Name {
	case a2a.SendMessage, a2a.SendStreamingMessage:
		intent := x.intent
		x.intent = nil // the turn outlives the exchange
		release, err := x.limiter.Task(x.ctx, x.scopes)
		if err != nil {
			intent.Withdraw()
			return nil, limitFault(err)
		}
		return x.tasks.Send(x.upstreamCtx, tasks.Send{Call: c, Request: x.upstreamRequest(), Intent: intent, Accounts: x.accounts, Done: release})
	case a2a.SubscribeToTask:
		return x.tasks.Subscribe(x.upstreamCtx, c)
	case a2a.ListTasks:
		return x.tasks.List(x.upstreamCtx, c, x.upstreamRequest(), x.sieve)
	case a2a.GetTask, a2a.CancelTask:
		return x.askAboutTask()
	case a2a.GetAgentCard, a2a.GetExtendedAgentCard:
		return x.serveCard()
	}
	if rules, isMCP := c.Route.Protocol.(mcp.Protocol); isMCP {
		return x.forwardMCP(rules)
	}
	return x.forward()
}
