package pipeline

import (
	"encoding/binary"
	"errors"
	"net/http"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

const keyHeader = "idempotency-key"

// deduplicate answers a retry. For the first request with a key, it makes the intent durable.
func (a *attempt) deduplicate() (*relay.Answer, *call.Fault) {
	scope, keyed := keyScope(a.call)
	if !keyed {
		return nil, nil
	}
	intent, first, err := a.keys.Begin(a.upstreamCtx, scope, content(a.call))
	if errors.Is(err, idempotency.ErrConflict) && a.keys.Lost(a.upstreamCtx, scope) {
		err = idempotency.ErrUnknown
	}
	switch {
	case errors.Is(err, idempotency.ErrConflict) && a.call.Operation.MessageID != "": // its sender may never have heard of a key
		return nil, call.Faultf(http.StatusConflict, "idempotency_conflict",
			"%v; give each message a messageId of its own, and an Idempotency-Key of its own if you send one", err)
	case errors.Is(err, idempotency.ErrConflict):
		return nil, call.Faultf(http.StatusConflict, "idempotency_conflict", "%v", err)
	case errors.Is(err, idempotency.ErrUnknown):
		return nil, call.Faultf(http.StatusConflict, "outcome_unknown", "outcome unknown: %v, and it is not sent again", err)
	case errors.Is(err, idempotency.ErrPending):
		return nil, call.Faultf(http.StatusConflict, "in_progress", "%v", err)
	case err != nil:
		return nil, call.LedgerFault(err)
	case first != nil:
		return a.repeat(first)
	}
	a.intent = intent
	a.planTape()
	a.hold(func() { a.intent.Abandon() }) // unless it has a result, or a task has taken it over
	return nil, nil
}

func keyScope(c *call.Call) (scope idempotency.Scope, keyed bool) {
	key := c.Header[keyHeader]
	scope = idempotency.Scope{Caller: c.Caller.Principal, Route: c.Route.Path, Operation: c.Operation.Name, Key: key, Repeatable: c.Route.Service == call.Dispatcher}
	return scope, key != "" && c.Operation.Acts
}

// content is what a retry must repeat.
func content(c *call.Call) envelope.Digest {
	hash := sm3.New()
	for _, part := range append([][]byte{[]byte(c.Target)}, c.Operation.Content...) {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write(part)
	}
	return envelope.Digest(hash.Sum(nil))
}

// repeat gives a retry the first request's result.
func (a *attempt) repeat(first *idempotency.Result) (*relay.Answer, *call.Fault) {
	if start, err := envelope.ParseCursor(first.Position); err == nil && a.call.Header[call.PositionHeader] == call.PositionStart {
		if answer, fault := a.play(start); fault != tasks.FaultNoTape {
			return answer, fault
		}
	}
	if first.NotKept {
		return nil, call.Faultf(http.StatusConflict, "result_not_kept", "the first request with this key was answered with status %d, and that answer was not kept", first.Status)
	}
	if fault := a.authoriseRepeat(first.Task, first.Accounts); fault != nil {
		return nil, fault
	}
	return a.carrier.replay(first)
}

// authoriseRepeat decides on what an earlier answer may tell of: its task, or without one, the accounts that this request is not about.
func (a *attempt) authoriseRepeat(task string, accounts []string) *call.Fault {
	if task != "" {
		if fault := a.authoriseReplay(task); fault != nil {
			return fault
		}
		a.give("", task)
	} else if lost := owners.Besides(accounts, a.accounts); len(lost) > 0 {
		return a.decideRetry(access.ToRepeat(lost))
	}
	return nil
}

// authoriseReplay decides on the task that the first request made, which a retry does not name.
func (a *attempt) authoriseReplay(id string) *call.Fault {
	task, err := a.owners.Check(a.ctx, owners.Task(a.call.Route.Path, id), a.call.Caller.Principal)
	if err != nil {
		return a.ownerFault(err)
	}
	needs := access.ToReplay(id, task)
	if !a.binding.recordsTasks() { // so its answer cannot be cut down
		needs = access.Needs{Required: append(needs.Required, needs.Full...)}
	}
	if fault := a.decideRetry(needs); fault != nil || task.Standing != owners.Reconciling {
		return fault
	}
	return faultReconciling
}

// decideRetry may find that the answer is to lack its artifacts, whatever the grant said.
func (a *attempt) decideRetry(needs access.Needs) *call.Fault {
	partial, fault := a.decide(a.grant, needs)
	a.trail.partial = a.trail.partial || partial
	return fault
}
