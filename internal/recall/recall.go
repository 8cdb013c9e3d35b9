// Package recall asks upstreams to cancel the tasks whose authority was withdrawn.
package recall

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/revocation"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

const (
	// patience is how long an upstream has to show a task as cancelled.
	patience = 10 * time.Second
	// storePatience outlasts an outage that a recorder survives. Whoever takes its task over decides afresh.
	storePatience = time.Minute
	parallelism   = 16
)

// A Recaller cancels tasks under the gateway's own identity.
type Recaller struct {
	Owners      *owners.Table
	Tasks       *tasks.Manager
	Upstreams   upstream.Directory
	Revocations revocation.Table
	Audit       *audit.Log
	Log         *slog.Logger
	// Cancel carries an Order out in its route's protocol.
	Cancel func(context.Context, Order) error

	ctx     context.Context
	turns   chan struct{}
	news    chan revocation.List
	working sync.WaitGroup
}

// Start works until ctx ends. The function that it returns then waits for that.
func (r *Recaller) Start(ctx context.Context) (wait func()) {
	r.ctx, r.turns, r.news = ctx, make(chan struct{}, parallelism), make(chan revocation.List, 1)
	r.working.Go(r.sweepOnNews)
	return r.working.Wait
}

// Recall cancels a running task in the background. If it completes first, it is listed.
func (r *Recaller) Recall(task history.Task) {
	if r.ctx.Err() != nil {
		return
	}
	r.working.Go(func() {
		select {
		case r.turns <- struct{}{}:
			defer func() { <-r.turns }()
		case <-r.ctx.Done(): // whoever takes the task over finds the same
			return
		}
		if err := retry.Persist(r.ctx, storePatience, func() error { return r.recall(task, false) }); err != nil {
			r.Log.Error("a task could not be recalled", "route", task.Route, "task", task.ID, "error", err)
		}
	})
}

// recall marks the task first, so that one gateway asks, and a crash leaves it listed.
func (r *Recaller) recall(task history.Task, untracked bool) error {
	client := r.Upstreams.Get(task.Route)
	if client == nil {
		return nil
	}
	name := owners.Task(task.Route, task.ID)
	entry, marked, err := r.Owners.Mark(r.ctx, name, owners.Running, owners.Reconciling)
	if !marked {
		return err
	}

	intent := r.Audit.Insist(audited(task, entry))
	ctx, stop := context.WithTimeout(context.WithoutCancel(r.ctx), patience)
	defer stop()
	log := r.Log.With("route", task.Route, "task", task.ID, "app", entry.Owner.App)
	if err := r.Cancel(ctx, Order{client, r.Tasks, task, entry, untracked}); err != nil {
		log.Error("ALERT: a task's authority was withdrawn, and it was not cancelled: reconciling, do not retry", "alert", true, "error", err)
		r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Reconciling, Alert: true})
		return nil
	}
	r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Stopped})
	log.Info("a task's authority was withdrawn, and it has stopped")
	_, _, err = r.Owners.Mark(ctx, name, owners.Reconciling, owners.Stopped)
	return err
}

// audited names the task's creator, whose authority was withdrawn.
func audited(task history.Task, entry owners.Entry) audit.Call {
	c := audit.CallBy(&entry.Caller)
	c.Route, c.Operation, c.Resources, c.Tool, c.Decision = task.Route, "cancel", []string{"task:" + task.ID}, entry.Tool, audit.Recall
	return c
}
