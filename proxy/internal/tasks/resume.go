package tasks

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// turnWait is how long a send waits for its task's previous turn to end.
const turnWait = 2 * time.Second

var (
	faultBusy   = call.Faultf(http.StatusConflict, "task_busy", "the task is not waiting for input or authorisation")
	faultClosed = call.Faultf(http.StatusBadRequest, call.CodeTaskClosed, "the task has ended")
)

// resume takes the lease of the task that the message names, if it names one.
// That task must be known to be waiting for input or for authorisation.
func (t *turn) resume() *call.Fault {
	if t.Call.Operation.Resource == "" {
		return nil
	}
	t.task = tasklog.Task{Route: t.Call.Route.Path, ID: t.Call.Operation.Resource}
	if log, err := t.Book.Head(t.caller, t.task, envelope.Cursor{}); err != nil {
		return call.LedgerFault(err)
	} else if log.State != ledger.Waiting {
		if _, fault := t.Refresh(t.caller, t.task, envelope.Cursor{}); fault != nil {
			return fault
		}
	}
	r, fault := t.awaitLease()
	if fault != nil {
		return fault
	}
	if fault = t.checkWaiting(r); fault == nil {
		fault = t.takeTurn()
	}
	if fault != nil {
		r.release(r.writer.Log.State)
		return fault
	}
	// From here on, a crash leaves an orphan, and the turn's outcome is found.
	if err := r.commit(); err != nil {
		r.abandon(err)
		return call.LedgerFault(err)
	}
	t.recorder, t.after = r, r.writer.Log.Last
	return nil
}

// checkWaiting tells the turn's recorder what the task waits for.
func (t *turn) checkWaiting(r *recorder) *call.Fault {
	switch r.writer.Log.State {
	case ledger.Waiting:
		r.state, r.knowsState = a2a.InputRequired, true
		return nil
	case ledger.Finished, ledger.Full:
		return faultClosed
	}
	return t.checkUnauthorised(r)
}

// takeTurn counts the turn, which the lease keeps others from doing meanwhile. The
// turn's accounts are the task's too, before the upstream can say anything about them.
func (t *turn) takeTurn() *call.Fault {
	name := owners.Task(t.task.Route, t.task.ID)
	known, err := t.Owners.Look(t.alive, name)
	if err != nil {
		return call.LedgerFault(err)
	}
	if t.entry.Turns = max(known.Turns, 1) + 1; t.entry.Turns > t.rules.MaxTurns { // the first has no lease, and is not written
		return call.Faultf(http.StatusConflict, "too_many_turns", "the task has had its %d messages; cancel it, or begin another", t.rules.MaxTurns)
	}
	t.entry.Bound = known.Bound.With(t.entry.Bound) // so that the turn is overseen on all of it
	if err := t.Owners.Claim(t.alive, name, t.entry); err != nil {
		return call.LedgerFault(err)
	}
	return nil
}

// giveTurnBack keeps retries during the upstream's outage from using a task up.
func (t *turn) giveTurnBack() {
	if t.recorder != nil {
		t.entry.Turns--
		_ = t.Owners.Claim(t.alive, owners.Task(t.task.Route, t.task.ID), t.entry) // or it stays counted, which is safe
	}
}

func (t *turn) awaitLease() (*recorder, *call.Fault) {
	patience, cancel := context.WithTimeout(t.caller, turnWait)
	defer cancel()
	var working envelope.Cursor
	r, err := t.acquire(t.task)
	for backoff := (retry.Backoff{First: 10 * time.Millisecond, Last: 200 * time.Millisecond}); errors.Is(err, ledger.ErrHeld); {
		if !t.relieve(patience, &working) && !backoff.Wait(patience) {
			return nil, faultBusy
		}
		r, err = t.acquire(t.task)
	}
	if err != nil {
		return nil, call.LedgerFault(err)
	}
	return r, nil
}
