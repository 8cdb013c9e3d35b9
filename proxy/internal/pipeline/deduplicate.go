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
)

// deduplicate answers a retry. For the first request with a key, it makes the intent durable.
func (x *exchange) deduplicate() (*relay.Answer, *call.Fault) {
	scope, keyed := x.keyScope()
	if !keyed {
		return nil, nil
	}
	intent, first, err := x.keys.Begin(x.upstreamCtx, scope, content(x.call))
	if errors.Is(err, idempotency.ErrConflict) && x.keys.Lost(x.upstreamCtx, scope) {
		err = idempotency.ErrUnknown
	}
	switch {
	case errors.Is(err, idempotency.ErrConflict):
		return nil, call.Faultf(http.StatusConflict, "idempotency_conflict", "%v", err)
	case errors.Is(err, idempotency.ErrUnknown):
		return nil, call.Faultf(http.StatusConflict, "outcome_unknown", "outcome unknown: %v, and it is not sent again", err)
	case errors.Is(err, idempotency.ErrPending):
		return nil, call.Faultf(http.StatusConflict, "in_progress", "%v", err)
	case err != nil:
		return nil, call.LedgerFault(err)
	case first != nil:
		return x.repeat(first)
	}
	x.intent = intent
	return nil, nil
}

func (x *exchange) keyScope() (scope idempotency.Scope, keyed bool) {
	c := x.call
	key := c.Header[keyHeader]
	return idempotency.Scope{Caller: c.Caller.Principal, Route: c.Route.Path, Operation: c.Operation.Name, Key: key}, key != "" && c.Operation.Acts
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
func (x *exchange) repeat(first *idempotency.Result) (*relay.Answer, *call.Fault) {
	if first.NotKept {
		return nil, call.Faultf(http.StatusConflict, "result_not_kept", "the first request with this key was answered with status %d, and that answer was not kept", first.Status)
	}
	if first.Task != "" {
		if fault := x.authoriseReplay(first.Task); fault != nil {
			return nil, fault
		}
		x.give("", first.Task)
	} else if lost := owners.Besides(first.Accounts, x.accounts); len(lost) > 0 {
		if fault := x.decide(access.ToRepeat(lost)); fault != nil {
			return nil, fault
		}
	}
	return x.binding.replay(x, first)
}

// authoriseReplay decides on the task that the first request made, which a retry does not name.
func (x *exchange) authoriseReplay(id string) *call.Fault {
	task, err := x.owners.Check(x.ctx, owners.Task(x.call.Route.Path, id), x.call.Caller.Principal)
	if err != nil {
		return x.ownerFault(err)
	}
	needs := access.ToReplay(id, task)
	if !x.binding.recordsTasks() { // so its answer cannot be cut down
		needs = access.Needs{Required: append(needs.Required, needs.Full...)}
	}
	if fault := x.decide(needs); fault != nil || task.Standing != owners.Reconciling {
		return fault
	}
	return faultReconciling
}
