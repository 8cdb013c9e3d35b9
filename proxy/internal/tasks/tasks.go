package tasks

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	// patience is how long an upstream has to show a task as cancelled, in one attempt.
	patience = 10 * time.Second
	// The pause between attempts doubles from the first to the last.
	firstPause, lastPause = 250 * time.Millisecond, time.Minute
	parallelism           = 16
)

// A Recaller cancels tasks under the gateway's own identity.
type Recaller struct {
	Owners      *owners.Table
	Tasks       *Manager
	Revocations revocation.Table
	Audit       *audit.Log
	Log         *slog.Logger
	// Upstream finds a task's, whether or not the config still has its route.
	Upstream func(context.Context, tasklog.Task, owners.Entry) (*upstream.Client, error)
	// Cancel carries an Order out in its route's protocol.
	Cancel func(context.Context, Order) error
	Rounds Rounds

	ctx          context.Context
	turns        chan struct{}
	news         chan revocation.List
	wake, review chan struct{}
	working      sync.WaitGroup

	mu   sync.Mutex
	jobs map[tasklog.Task]*job
}

// A job is a cancellation that is not done yet. The ledger has it too from its first attempt, as the task's standing.
type job struct {
	task tasklog.Task
	// untracked says that the task may have ended long ago.
	untracked bool
	// doubted says that the task was judged by an entry which a later turn may have replaced.
	doubted bool
	// begun says that an earlier attempt may have marked the task, and asked that it may have reached the upstream.
	begun, asked bool
	// busy and due are under the Recaller's lock. The rest belongs to whoever made it busy.
	busy  bool
	due   time.Time
	pause time.Duration
}

// Start works until ctx ends. The function that it returns then waits for that.
func (r *Recaller) Start(ctx context.Context) (wait func()) {
	r.ctx, r.turns, r.news = ctx, make(chan struct{}, parallelism), make(chan revocation.List, 1)
	r.wake, r.review, r.jobs = make(chan struct{}, 1), make(chan struct{}, 1), map[tasklog.Task]*job{}
	r.working.Go(r.sweepOnNews)
	r.working.Go(r.dispatch)
	r.working.Go(r.makeRounds)
	return r.working.Wait
}

// Recall cancels a running task in the background. If it completes first, it is listed.
func (r *Recaller) Recall(task tasklog.Task) { r.enqueue(&job{task: task}) }

// Reconsider is Recall, unless the task may go on by its entry as the ledger has it.
func (r *Recaller) Reconsider(task tasklog.Task) { r.enqueue(&job{task: task, doubted: true}) }

// Pending says how many cancellations are not done yet.
func (r *Recaller) Pending() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.jobs)
}

// enqueue reports whether the task had no job yet.
func (r *Recaller) enqueue(j *job) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.jobs[j.task] != nil {
		return false
	}
	r.jobs[j.task] = j
	retry.Nudge(r.wake)
	return true
}

// dispatch gives each job that is due a turn. What is left when it ends is found again by the next gateway's round.
func (r *Recaller) dispatch() {
	for {
		due, waiting := r.takeDue()
		for _, j := range due {
			if retry.Send(r.ctx, r.turns, struct{}{}) != nil {
				return
			}
			r.working.Go(func() {
				defer func() { <-r.turns }()
				_ = r.try(j)
			})
		}
		var later <-chan time.Time
		if waiting {
			later = time.After(firstPause)
		}
		select {
		case <-r.wake:
		case <-later:
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Recaller) takeDue() (due []*job, waiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, j := range r.jobs {
		if waiting = true; !j.busy && !j.due.After(now) {
			j.busy, due = true, append(due, j)
		}
	}
	return due, waiting
}

// try makes one attempt at a busy job, and has it repeated unless it is done. Its error is the store's.
func (r *Recaller) try(j *job) error {
	done, err := r.attempt(j)
	if err != nil && r.ctx.Err() == nil {
		r.Log.Error("ALERT: a task's authority was withdrawn, and the ledger cannot note its cancellation; trying again",
			"alert", true, "route", j.task.Route, "task", j.task.ID, "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if done {
		delete(r.jobs, j.task)
	}
	j.pause = min(max(2*j.pause, firstPause), lastPause)
	j.begun, j.busy, j.due = true, false, time.Now().Add(j.pause)
	return err
}

// attempt marks the task first, so that one gateway asks, and a crash leaves it listed.
func (r *Recaller) attempt(j *job) (done bool, _ error) {
	name := owners.Task(j.task.Route, j.task.ID)
	if j.doubted && !j.begun && r.mayGoOn(j.task, name) {
		return true, nil
	}
	entry, marked, err := r.Owners.Mark(r.ctx, name, owners.Running, owners.Reconciling)
	if err != nil {
		return false, err
	} else if !marked && (!j.begun || !entry.AwaitsCancellation()) {
		return true, nil
	}
	log := r.Log.With("route", j.task.Route, "task", j.task.ID, "app", entry.Owner.App)
	ctx := context.WithoutCancel(r.ctx)
	switch err := r.ask(j, entry); {
	case err == nil:
		log.Info("a task's authority was withdrawn, and it has stopped")
		_, _, err = r.Owners.Mark(ctx, name, owners.Reconciling, owners.Stopped)
		return err == nil, err
	case errors.Is(err, errTooLate):
		log.Error("ALERT: a task's authority was withdrawn, and it was not cancelled: reconciling, do not retry", "alert", true, "error", err)
		err = r.Owners.MarkTooLate(ctx, name)
		return err == nil, err
	default:
		log.Error("ALERT: a task's authority was withdrawn, and it will be asked to stop until it does: reconciling, do not retry", "alert", true, "error", err)
		return false, nil
	}
}

// mayGoOn is false unless that is certain.
func (r *Recaller) mayGoOn(task tasklog.Task, name owners.Name) bool {
	entry, err := r.Owners.Look(r.ctx, name)
	if err != nil || entry.Standing != owners.Running {
		return false
	}
	why, err := r.Rounds.Withdrawn(r.ctx, task, entry, false)
	return why == nil && err == nil
}

// ask is audited as a call is.
func (r *Recaller) ask(j *job, entry owners.Entry) error {
	client, err := r.Upstream(r.ctx, j.task, entry)
	if err != nil {
		return err
	}
	intent := r.Audit.Insist(audited(j.task, entry))
	ctx, stop := context.WithTimeout(context.WithoutCancel(r.ctx), patience)
	defer stop()
	err = r.Cancel(ctx, Order{client, r.Tasks, j.task, entry, j.untracked, j.asked})
	if j.asked = true; err != nil {
		r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Reconciling, Alert: true})
	} else {
		r.Audit.Conclude(intent, "", audit.Outcome{End: audit.Stopped})
	}
	return err
}

// audited names the task's creator, whose authority was withdrawn.
func audited(task tasklog.Task, entry owners.Entry) audit.Call {
	c := audit.CallBy(&entry.Caller)
	c.Route, c.Operation, c.Resources, c.Tool, c.Decision = task.Route, "cancel", []string{"task:" + task.ID}, entry.Tool, audit.Recall
	return c
}
