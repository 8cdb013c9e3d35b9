package pipeline

import (
	"context"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// a2aBinding serves A2A. Its streams all pass through the ledger, so it forwards none.
type a2aBinding struct {
	refusing
	rules a2a.Rules
}

func (b a2aBinding) classify(x *exchange) *call.Fault {
	return b.rules.Check(x.call.Operation, x.call.Caller.Tenant)
}

func (a2aBinding) needs(c *call.Call, named access.Named) access.Needs {
	return access.NeedsOfA2A(c, named)
}

func (b a2aBinding) answer(x *exchange) (*relay.Answer, *call.Fault) {
	switch c := x.call; c.Operation.Name {
	case a2a.SendMessage, a2a.SendStreamingMessage:
		return x.sendMessage()
	case a2a.SubscribeToTask:
		return x.tasks.Subscribe(x.upstreamCtx, c)
	case a2a.ListTasks:
		return x.listTasks()
	case a2a.GetTask, a2a.CancelTask:
		return x.askAboutTask()
	case a2a.GetAgentCard, a2a.GetExtendedAgentCard:
		return x.serveCard(b.rules)
	}
	return b.refusing.answer(x)
}

func (x *exchange) sendMessage() (*relay.Answer, *call.Fault) {
	request, fault := x.messageRequest()
	if fault == nil {
		fault = x.confirmCards()
	}
	if fault != nil {
		x.unsent()
		return nil, fault
	}
	intent := x.intent
	x.intent = nil // the turn outlives the exchange
	release, err := x.limiter.Task(x.ctx, x.scopes)
	if err != nil {
		intent.Withdraw()
		x.charge.Refund()
		return nil, limitFault(err)
	}
	return x.tasks.Send(x.upstreamCtx, tasks.Send{
		Call: x.call, Request: request, Intent: intent, Accounts: x.accounts, Bound: access.Bound(&x.call.Operation),
		Charge: x.charge, Done: release, Named: x.give,
	})
}

func (x *exchange) listTasks() (*relay.Answer, *call.Fault) {
	request, fault := x.listRequest()
	if fault != nil {
		return nil, fault
	}
	answer, fault := x.tasks.List(x.upstreamCtx, x.call, request, x.filterTasks)
	if fault == nil && answer.Status == http.StatusOK {
		page, _ := a2a.ReadPage(answer.Body) // it is our own
		ids := make([]string, len(page.Tasks))
		for i, task := range page.Tasks {
			ids[i] = string(jsonscan.Text(jsonscan.Get(task, "id")))
		}
		x.trail.listed(ids)
		x.give("", ids...)
	}
	return answer, fault
}

// keepOffAgents refuses a plain call that would reach an agent where only its card says that it is.
// It is no part of classify, since it may have to ask for that card.
func (x *exchange) keepOffAgents() *call.Fault {
	for _, client := range x.upstreams {
		agent, isAgent := client.Codec.(*a2acodec.Codec)
		if !isAgent || !client.Route.SharesServer(x.call.Route) {
			continue
		}
		request := &upstream.Request{Target: x.call.UpstreamTarget(), Header: x.call.Header, Body: x.call.Body, Caller: &x.call.Caller}
		if claimed, err := agent.Claims(x.upstreamCtx, request, time.Now().Add(x.limits.UpstreamTimeout.Duration)); err != nil {
			return upstream.Fault(err)
		} else if claimed {
			return call.Faultf(http.StatusForbidden, "unlisted", "this may be a call to an agent, which is served only on %s", client.Route.Path).Alerting()
		}
	}
	return nil
}

// askAboutTask forwards a get or a cancel, whose answer is the whole task.
func (x *exchange) askAboutTask() (answer *relay.Answer, fault *call.Fault) {
	task := tasklog.Task{Route: x.call.Route.Path, ID: x.call.Operation.Resource}
	if x.ending, fault = x.tasks.Ending(x.upstreamCtx, task); fault != nil {
		x.unsent()
		return nil, fault
	}
	answer, fault = x.forward(x.lastingIfKeyed())
	if fault == nil && x.call.Operation.Cancels && answer.Status == http.StatusOK {
		// A resting task has no recorder to see this. A later subscriber would try again.
		_, _ = x.tasks.Refresh(x.upstreamCtx, task, envelope.Cursor{})
	}
	return answer, fault
}

// conclude holds the answer to askAboutTask to the task's recorded end.
func (a2aBinding) conclude(x *exchange, result *idempotency.Result) *call.Fault {
	if a2a.AsksForCard(x.call.Operation) || result.Status/100 != 2 {
		return nil
	}
	return tasks.CheckEnding(x.ending, result.Body)
}

func (a2aBinding) replay(x *exchange, first *idempotency.Result) (answer *relay.Answer, fault *call.Fault) {
	answer = &relay.Answer{Status: first.Status, Headers: first.Headers}
	if first.Event == nil && (first.Task == "" || first.Body != nil) {
		answer.Body = first.Body
	} else {
		answer.Source, fault = x.tasks.Reattach(x.upstreamCtx, x.call, first)
	}
	return answer, fault
}

func (a2aBinding) dialect() *guard.Dialect { return guard.A2A }

func (a2aBinding) recordsTasks() bool { return true }

func (a2aBinding) cancel(ctx context.Context, order tasks.Order) error { return order.CancelA2A(ctx) }
