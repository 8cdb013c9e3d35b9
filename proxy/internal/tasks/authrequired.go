package tasks

import (
	"context"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A task in AUTH_REQUIRED is still recorded, since it may be authorised out of band.
// A message to it must therefore take the lease from a running recorder.

// relieve ends the lease of the recorder that saw the task ask for authorisation, on whichever
// gateway that runs. Another turn's lease has another epoch, and stays. working is the last
// point at which the task was found not to ask, so that no history is read twice.
func (t *turn) relieve(ctx context.Context, working *envelope.Cursor) bool {
	log, err := t.Book.Head(ctx, t.task, envelope.Cursor{})
	if err != nil || log.Last == *working {
		return false
	}
	if state, _ := t.latestState(ctx, t.task, log); state != a2a.AuthRequired {
		*working = log.Last
		return false
	}
	return t.Book.Logs.Renew(ctx, t.task.Name(), log.Last.Epoch, 0) == nil && ctx.Err() == nil
}

// checkUnauthorised refuses a turn unless the task still asks for authorisation, as its history says.
func (t *turn) checkUnauthorised(r *recorder) *call.Fault {
	r.stopPredecessor()
	state, err := t.latestState(t.alive, t.task, r.writer.Log)
	if err != nil {
		return call.LedgerFault(err)
	} else if state != a2a.AuthRequired {
		return faultBusy
	}
	s, err := t.subject(t.alive, t.task)
	if err != nil {
		return call.LedgerFault(err)
	}
	r.state, r.knowsState = state, true
	patience, cancel := context.WithTimeout(t.alive, refreshWait)
	defer cancel()
	snapshot, err := t.snapshot(patience, s)
	if r.gap = err != nil; r.gap { // it may have moved on since its recorder stopped
		return nil
	}
	if same, err := t.hasStatusOf(t.alive, t.task, snapshot); err != nil {
		return call.LedgerFault(err)
	} else if r.gap = !same; r.gap && a2a.StateOf(jsonscan.Get(snapshot, "task")) != state {
		return faultBusy
	}
	return nil
}

// stopPredecessor spares a recorder on this gateway the wait for its next renewal, to learn that it was replaced.
func (r *recorder) stopPredecessor() {
	for key := range r.recorders.Range {
		if other := key.(*recorder); other.task == r.task && other != r {
			other.stop(ledger.ErrFenced)
		}
	}
}
