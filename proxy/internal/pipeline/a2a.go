package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// a2aBinding serves A2A. Its streams all pass through the ledger, so it forwards none.
type a2aBinding struct {
	refusing
	rules a2a.Rules
}

func (b a2aBinding) classify(_ *snapshot, c *call.Call, _ viewer) (*catalogue.View, *call.Fault) {
	return nil, b.rules.Check(c.Operation, c.Caller.Tenant)
}

func (a2aBinding) needs(c *call.Call, named access.Named) access.Needs {
	return access.NeedsOfA2A(c, named)
}

func (a2aBinding) dialect() *guard.Dialect { return guard.A2A }

func (a2aBinding) recordsTasks() bool { return true }

func (a2aBinding) cancel(ctx context.Context, order tasks.Order) error { return order.CancelA2A(ctx) }

func (b a2aBinding) carrier(a *attempt) carrier { return &a2aCall{attempt: a, rules: b.rules} }

type a2aCall struct {
	*attempt
	refusingCarrier
	rules  a2a.Rules
	ending a2a.State   // of a task that had ended before the call
	load   access.Load // of the tasks that a list has read
}

func (a *a2aCall) answer() (*relay.Answer, *call.Fault) {
	switch c := a.call; c.Operation.Name {
	case a2a.SendMessage, a2a.SendStreamingMessage:
		return a.sendMessage()
	case a2a.SubscribeToTask:
		return a.tasks.Subscribe(a.upstreamCtx, c)
	case a2a.ListTasks:
		return a.listTasks()
	case a2a.GetTask, a2a.CancelTask:
		return a.askAboutTask()
	case a2a.GetAgentCard, a2a.GetExtendedAgentCard:
		return a.serveCard()
	}
	return nil, faultUnbound
}

func (a *a2aCall) sendMessage() (*relay.Answer, *call.Fault) {
	request, fault := a.messageRequest()
	if fault == nil {
		fault = a.confirmCards()
	}
	if fault != nil {
		a.unsent()
		return nil, fault
	}
	intent := a.intent
	a.intent = nil // the turn outlives the session
	release, err := a.limiter.Task(a.ctx, a.scopes)
	if err != nil {
		intent.Withdraw()
		a.charge.Refund()
		return nil, limitFault(err)
	}
	return a.tasks.Send(a.upstreamCtx, tasks.Send{
		Call: a.call, Request: request, Intent: intent, Accounts: a.accounts, Bound: access.Bound(&a.call.Operation),
		Charge: a.charge, Done: release, Named: a.give,
	})
}

func (a *a2aCall) listTasks() (*relay.Answer, *call.Fault) {
	request, fault := a.listRequest()
	if fault != nil {
		return nil, fault
	}
	answer, fault := a.tasks.List(a.upstreamCtx, a.call, request, a.filterTasks)
	if fault == nil && answer.Status == http.StatusOK {
		page, _ := a2a.ReadPage(answer.Body) // it is our own
		ids := make([]string, len(page.Tasks))
		for i, task := range page.Tasks {
			ids[i] = string(jsonscan.Text(jsonscan.Get(task, "id")))
		}
		a.trail.listed(ids)
		a.give("", ids...)
	}
	return answer, fault
}

// filterTasks is a tasks.Filter, which decides a page in one go.
func (a *a2aCall) filterTasks(tasks []json.RawMessage) *call.Fault {
	var own []int
	var needs [][]access.Need
	for i, task := range tasks {
		id := string(jsonscan.Text(jsonscan.Get(task, "id")))
		entry, err := a.owners.Check(a.ctx, owners.Task(a.call.Route.Path, id), a.call.Caller.Principal)
		if errors.Is(err, owners.ErrNotOwner) {
			tasks[i] = nil
			continue
		} else if err != nil {
			return call.LedgerFault(err)
		} else if err := a.load.Add(entry); err != nil {
			return tooComplex(err)
		}
		toRead := access.ToRead(id, entry)
		own, needs = append(own, i), append(needs, toRead.Required, toRead.Full)
	}
	denials, fault := a.ask(askerOf(a.call), needs...)
	if fault != nil {
		return fault
	}
	for n, i := range own {
		if unreadable, cutDown := denials[2*n] != nil, denials[2*n+1] != nil; unreadable {
			tasks[i] = nil
		} else if cutDown {
			tasks[i] = a2a.WithoutSeals(jsonscan.Without(tasks[i], "artifacts"))
		}
	}
	return nil
}

// askAboutTask forwards a get or a cancel, whose answer is the whole task.
func (a *a2aCall) askAboutTask() (answer *relay.Answer, fault *call.Fault) {
	task := tasklog.Task{Route: a.call.Route.Path, ID: a.call.Operation.Resource}
	if a.ending, fault = a.tasks.Ending(a.upstreamCtx, task); fault != nil {
		a.unsent()
		return nil, fault
	}
	answer, fault = a.forward(a.lastingIfKeyed())
	if fault == nil && a.call.Operation.Cancels && answer.Status == http.StatusOK {
		// A resting task has no recorder to see this. A later subscriber would try again.
		_, _ = a.tasks.Refresh(a.upstreamCtx, task, envelope.Cursor{})
	}
	return answer, fault
}

// conclude holds the answer to askAboutTask to the task's recorded end.
func (a *a2aCall) conclude(result *idempotency.Result) *call.Fault {
	if a2a.AsksForCard(a.call.Operation) || result.Status/100 != 2 {
		return nil
	}
	return tasks.CheckEnding(a.ending, result.Body)
}

func (a *a2aCall) replay(first *idempotency.Result) (answer *relay.Answer, fault *call.Fault) {
	answer = &relay.Answer{Status: first.Status, Headers: first.Headers}
	if first.Event == nil && (first.Task == "" || first.Body != nil) {
		answer.Body = first.Body
	} else {
		answer.Source, fault = a.tasks.Reattach(a.upstreamCtx, a.call, first)
	}
	return answer, fault
}
