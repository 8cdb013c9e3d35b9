package tasks

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// restFactor keeps the rounds of a large ledger to a small share of the store's time.
const restFactor = 50

// Rounds go through all the tasks in the ledger. They decide again on those that no
// recorder watches, and take up the cancellations that another process left undone.
type Rounds struct {
	// Interval is the least time between two that nobody asked for.
	Interval time.Duration
	// Leads says whether they are this gateway's to make. One with an older config would cancel what a newer one allows.
	Leads func() bool
	// Withdrawn returns why a task may not go on, or nil. One that waits for input does nothing meanwhile.
	Withdrawn func(ctx context.Context, task tasklog.Task, entry owners.Entry, waits bool) (why, err error)
}

// Review has a round made soon. It does not block.
func (r *Recaller) Review() { retry.Nudge(r.review) }

func (r *Recaller) makeRounds() {
	for {
		began, rest := time.Now(), r.Rounds.Interval
		if r.Rounds.Leads() {
			if err := r.eachTask(r.visit); err == nil {
				rest = max(rest, restFactor*time.Since(began))
			} else if r.ctx.Err() == nil {
				r.Log.Error("not all running tasks could be decided again", "error", err)
				rest = max(min(rest, patience), time.Since(began))
			}
		}
		select {
		case <-r.ctx.Done():
			return
		case <-r.review:
		case <-time.After(rest):
		}
	}
}

// eachTask goes on after an error, so that one damaged task hides no other, and returns the first.
func (r *Recaller) eachTask(visit func(tasklog.Task, vault.Row[owners.Entry]) error) error {
	names, err := r.Owners.Rows.Records.RecordNames(r.ctx, owners.TaskPrefix)
	if err != nil {
		return err
	}
	var visits errgroup.Group
	visits.SetLimit(parallelism)
	for _, name := range names {
		if r.ctx.Err() != nil {
			break
		}
		visits.Go(func() error {
			row, err := r.Owners.Rows.Get(r.ctx, name)
			if err != nil || row.Value.Owner.App == "" {
				return err
			}
			return visit(tasklog.Named(strings.TrimPrefix(name, owners.TaskPrefix)), row)
		})
	}
	return errors.Join(visits.Wait(), r.ctx.Err())
}

func (r *Recaller) visit(task tasklog.Task, row vault.Row[owners.Entry]) error {
	entry := row.Value
	if entry.AwaitsCancellation() {
		r.enqueue(&job{task: task, begun: true, asked: true})
	}
	if entry.Standing != owners.Running {
		return nil
	}
	var waits bool
	if entry.Tool == "" {
		log, err := r.Tasks.Book.Head(r.ctx, task, envelope.Cursor{})
		if err != nil || log.State == ledger.Missing || log.State == ledger.Finished || log.State == ledger.Lost {
			return err
		}
		waits = log.State == ledger.Waiting
	} else if latestTurn := row.Expires.Add(-r.Owners.Retention); time.Since(latestTurn) > r.Tasks.Book.Retention {
		return nil // an MCP task has no log to expire, and nobody need ask for its end
	}
	why, err := r.Rounds.Withdrawn(r.ctx, task, entry, waits)
	if why != nil && r.Rounds.Leads() && r.enqueue(&job{task: task}) {
		r.Log.Info("a task may not go on", "route", task.Route, "task", task.ID, "why", why)
	}
	return err
}
