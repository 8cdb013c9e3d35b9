package tasks

import (
	"maps"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// settling is how long every gateway takes to stop the calls that could still create a task.
const settling = time.Second

// Notice has the tasks of new revocations recalled. One goroutine may call it.
func (r *Recaller) Notice(list revocation.List) {
	select {
	case <-r.news:
	default:
	}
	r.news <- list
}

func (r *Recaller) sweepOnNews() {
	var list, settled revocation.List // the latest, and the one from when the wait began
	var due <-chan time.Time
	for {
		select {
		case <-r.ctx.Done():
			return
		case list = <-r.news:
			if due == nil {
				settled, due = list, time.After(settling)
			}
		case <-due:
			due = nil
			if err := r.sweep(list, settled); err != nil && r.ctx.Err() == nil {
				r.Log.Error("the tasks of a revocation could not all be recalled", "error", err)
				settled, due = list, time.After(patience)
			} else if !maps.Equal(list, settled) {
				settled, due = list, time.After(settling)
			}
		}
	}
}

// sweep finds the tasks that no recorder watches: MCP's, and those that wait for input.
// It is the last sweep only for the revocations that have settled.
func (r *Recaller) sweep(list, settled revocation.List) error {
	fresh := slices.DeleteFunc(settled.Entries(), func(e revocation.Entry) bool { return e.Swept || !e.InForce() })
	if len(fresh) == 0 {
		return nil
	}
	err := r.eachTask(func(task tasklog.Task, row vault.Row[owners.Entry]) error {
		entry := row.Value
		if _, revoked := list.Match(revocation.Targets(&entry.Caller, entry.Tool)); !revoked || entry.Standing != owners.Running {
			return nil
		}
		log, err := r.Tasks.Book.Head(r.ctx, task, envelope.Cursor{})
		if err != nil || log.State == ledger.Finished {
			return err
		}
		if j := (&job{task: task, untracked: log.State == ledger.Missing, busy: true}); r.enqueue(j) {
			return r.try(j)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i := range fresh {
		fresh[i].Swept = true
	}
	return r.Revocations.Merge(r.ctx, fresh)
}
