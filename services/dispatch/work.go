package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// outagePause is the wait after a failure that is not the worker's, and so costs the task no attempt.
const outagePause = time.Second

// work runs a task's steps. A job ends only when its task needs no worker, or has a later job, so no task is ever left without one.
func (d *Dispatcher) work(ctx context.Context, job database.Job) (again time.Duration) {
	t, err := d.forJob(ctx, job.Row)
	for err == nil && t.awaits(job.Serial) {
		if t, err = d.step(ctx, t, job.Serial); err == nil && t.Phase == Queued && t.Failures > 0 {
			return backoff(t.Failures)
		}
	}
	switch {
	case err == nil, errors.Is(err, a2a.ErrTaskNotFound):
		return 0
	case ctx.Err() == nil && !errors.Is(err, database.ErrUnavailable) && !errors.Is(err, errSuperseded) && !errors.Is(err, errNoAuthority):
		d.log.Error("a task cannot be worked on", "task", job.Row, "error", err, "alert", true)
		return time.Minute
	}
	return outagePause
}

// backoff doubles from about half a second to about a minute.
func backoff(failures int) time.Duration {
	pause := min(time.Second/2<<min(failures-1, 7), time.Minute)
	return pause/2 + rand.N(pause/2)
}

// step asks for the authority, claims the task, asks the worker, and stores what it says.
func (d *Dispatcher) step(ctx context.Context, t *task, job int64) (*task, error) {
	s := d.current.Load()
	worker := s.workers[t.Operation]
	if worker == nil {
		return d.change(ctx, t, func(t *task) error {
			if !t.awaits(job) {
				return errUnchanged
			}
			t.Unanswered = t.Unanswered || t.Asking
			t.freeze("its operation is no longer in the config")
			return nil
		})
	}
	withdrawn, err := d.withdrawal(ctx, s.authority, t)
	if err != nil {
		return t, err
	}
	messages, err := d.messages(ctx, t)
	if err != nil {
		return t, err
	}
	claimed, version := false, t.Version
	t, err = d.change(ctx, t, func(t *task) error {
		if claimed = t.Version == version; !claimed { // so neither the authority nor the messages are out of date
			return errUnchanged
		}
		if withdrawn != "" {
			t.cancel("its authority was withdrawn: "+withdrawn, worker.Operation)
		}
		t.Summoned, t.wake = t.Summoned && !t.wake, false // this job carries on
		t.claim(job, worker.Operation)
		return nil
	})
	if err != nil || !claimed || !t.Asking {
		return t, err
	}
	return d.ask(ctx, worker, t, messages)
}

// ask gives up the request as soon as the task has a later generation.
func (d *Dispatcher) ask(ctx context.Context, worker *endpoint, t *task, messages []wire.Message) (*task, error) {
	generation := t.Generation
	asking, leave := context.WithTimeoutCause(ctx, worker.Timeout, errors.New("the step took longer than its timeout"))
	defer leave()
	defer d.news.watch(t.ID, func(m mark) {
		if m.generation > generation {
			leave()
		}
	})()

	// keep is the fence on results. It outlasts an outage, and may find that a write which seemed to fail was made.
	keep := func(change func(*task)) (err error) {
		heard := t.Heard
		for pace := (retry.Backoff{First: 50 * time.Millisecond, Last: outagePause}); ; {
			t, err = d.change(context.WithoutCancel(ctx), t, func(t *task) error {
				if t.Generation == generation && t.Heard > heard {
					return errUnchanged
				} else if t.Generation != generation || !t.Asking {
					return errSuperseded
				}
				t.Heard++
				change(t)
				return nil
			})
			if !errors.Is(err, database.ErrUnavailable) || !pace.Wait(ctx) {
				return err
			}
		}
	}
	in := &intake{Dispatcher: d, op: worker.Operation}
	err := worker.call(asking, t, messages, func(reports []wire.Report) error {
		reports, deliver, err := in.sift(asking, t, reports)
		if err != nil || len(reports) == 0 {
			return err
		}
		return keep(func(t *task) {
			for _, report := range reports {
				if report.End != "" {
					deliver(t)
				}
				t.hear(report, worker.Operation)
			}
		})
	})
	if missed, ok := errors.AsType[*miss](err); ok {
		if err = keep(func(t *task) { t.miss(missed.problem, missed.sent, worker.Operation) }); err == nil {
			d.log.Warn("a worker gave no answer", "task", t.ID, "operation", t.Operation, "problem", missed.problem)
		}
	}
	return t, err
}

// messages returns the caller's, and reads no page that has none.
func (d *Dispatcher) messages(ctx context.Context, t *task) (messages []wire.Message, _ error) {
	for _, number := range append(slices.Clip(t.InputPages), t.Pages) {
		events, err := d.page(ctx, t, number)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if e.Message != nil {
				messages = append(messages, *e.Message)
			}
		}
	}
	return messages, nil
}

// change is update, with an alert for a task that it freezes.
func (d *Dispatcher) change(ctx context.Context, t *task, change func(*task) error) (*task, error) {
	var frozen bool
	t, err := d.update(ctx, t, func(t *task) error {
		before := t.Phase
		err := change(t)
		frozen = before != Manual && t.Phase == Manual
		return err
	})
	if err == nil && frozen {
		d.log.Error("a task went to the manual queue", "task", t.ID, "operation", t.Operation, "app", t.Caller.App, "alert", true)
	}
	return t, err
}
