package tasks

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// claim records who owns the task and the context.
func (t *turn) claim(first a2a.Event) *call.Fault {
	task := tasklog.Task{Route: t.Call.Route.Path, ID: string(first.Task)}
	switch {
	case t.declined && task.ID == "", first.Kind == a2a.Error:
		return t.claimContext(first.Context)
	case !call.ValidID(task.ID):
		return upstream.BadTaskID()
	case t.task == task: // resume has claimed it
		return t.claimContext(first.Context)
	case t.task.ID != "":
		return upstream.Fault(errors.New("the answer is about another task"))
	}
	// An upstream that knows the message from before answers with its old task, on which nobody has decided.
	name, old := owners.Task(task.Route, task.ID), owners.Entry{}
	err := retry.Persist(t.alive, tasklog.Patience, func() (err error) {
		old, err = t.Owners.Check(t.alive, name, t.entry.Owner)
		return err
	}, owners.ErrNotOwner)
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return call.LedgerFault(err)
	} else if len(owners.Besides(old.Accounts, t.entry.Accounts)) > 0 {
		return upstream.Fault(errors.New("the answer is about an earlier task, of other accounts"))
	}
	if err := t.Owners.Secure(t.alive, name, t.entry); errors.Is(err, owners.ErrNotOwner) {
		return upstream.Fault(errors.New("the answer is about another caller's task"))
	} else if err != nil {
		return call.LedgerFault(err)
	}
	return t.claimContext(first.Context)
}

// claimContext lets the answer pass even if the upstream chose another's
// context. The caller still cannot name it.
func (t *turn) claimContext(id []byte) *call.Fault {
	if !call.ValidID(id) {
		return nil
	}
	err := t.Owners.Secure(t.alive, owners.Context(t.Call.Route.Path, string(id)), owners.Entry{Owner: t.entry.Owner, Accounts: t.entry.Accounts})
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return call.LedgerFault(err)
	}
	return nil
}
