package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// checkChange refuses a state that the task cannot have reached.
func (r *recorder) checkChange(e a2a.Event) (err error) {
	if e.Phase == a2a.Unstated {
		return nil
	}
	if !r.knowsState { // the history is another writer's
		if r.state, err = r.latestState(r.ctx, r.task, r.writer.Log); err != nil {
			return err
		}
		r.knowsState = true
	}
	if !r.state.MayBecome(e.State) {
		err := impossible(r.state, e.State)
		r.logger().Error("ALERT: an event of the upstream's was refused", "alert", true, "error", err)
		return err
	}
	r.state = cmp.Or(e.State, r.state)
	return nil
}

func impossible(from, to a2a.State) error {
	return fmt.Errorf("a task cannot go from %v to %v", from, to)
}

// latestState returns the last that a history states. That is mostly in its last event.
func (m *Manager) latestState(ctx context.Context, task tasklog.Task, log ledger.Log) (state a2a.State, err error) {
	if log.Last.Seq == 0 {
		return 0, nil
	}
	note := func(e *tasklog.Event) error {
		read, _ := a2a.ReadEvent(e.Data)
		state = cmp.Or(read.State, state)
		return ctx.Err()
	}
	if log.Last.Seq > 1 {
		_, last, err := m.Book.Read(ctx, task, envelope.Cursor{Epoch: log.Last.Epoch, Seq: log.Last.Seq - 1})
		if err == nil && len(last) > 0 && note(&last[0]) == nil && state != 0 {
			return state, nil
		} else if err != nil && !errors.Is(err, ledger.ErrUnknownCursor) { // the event before may be of another epoch
			return 0, err
		}
	}
	_, err = m.Book.Walk(ctx, task, note)
	return state, err
}

// Ending returns the state in which a task was recorded to end, or zero. Ask before
// the upstream is asked, since a task may end while its answer is on the way.
func (m *Manager) Ending(ctx context.Context, task tasklog.Task) (a2a.State, *call.Fault) {
	var state a2a.State
	log, err := m.Book.Head(ctx, task, envelope.Cursor{})
	if err == nil && log.State == ledger.Finished {
		state, err = m.latestState(ctx, task, log)
	}
	if err != nil {
		return 0, call.LedgerFault(err)
	}
	return state, nil
}

// CheckEnding refuses a whole task that contradicts its Ending.
func CheckEnding(ending a2a.State, task []byte) *call.Fault {
	shown := a2a.StateOf(task)
	if ending.MayBecome(shown) {
		return nil
	}
	fault := upstream.Fault(impossible(ending, shown))
	fault.Alert = true
	return fault
}

// checkListed refuses a listed task that shows another end than was recorded. One
// that shows none passes, since it may have ended after the upstream answered.
func (m *Manager) checkListed(ctx context.Context, route string, task []byte) (fault *call.Fault) {
	var ending a2a.State
	if a2a.StateOf(task).Phase() == a2a.Terminal {
		ending, fault = m.Ending(ctx, tasklog.Task{Route: route, ID: string(jsonscan.Text(jsonscan.Get(task, "id")))})
	}
	return cmp.Or(fault, CheckEnding(ending, task))
}
