package dispatch

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Summary is a task as an operator sees it.
type Summary struct {
	ID        string    `json:"id"`
	Operation string    `json:"operation"`
	App       string    `json:"app"`
	Tenant    string    `json:"tenant,omitempty"`
	Subject   string    `json:"subject"`
	Phase     Phase     `json:"phase"`
	State     string    `json:"state"`
	Created   time.Time `json:"created"`
	Updated   time.Time `json:"updated"`
	Problem   string    `json:"problem,omitempty"`
	// These are as the worker was last told.
	IdempotencyKey string `json:"idempotency_key"`
	Generation     int64  `json:"generation"`
	Step           int    `json:"step"`
	Undoing        bool   `json:"undoing"`
	// Effect is "none", "some" or "unknown", until the task has ended.
	Effect string `json:"effect,omitempty"`
	// Task is as its caller sees it. Only Show gives it.
	Task *a2a.Task `json:"task,omitempty"`
}

func (t *task) summary() Summary {
	s := Summary{
		ID: t.ID, Operation: t.Operation, App: t.Caller.App, Tenant: t.Caller.Tenant, Subject: t.Caller.Subject, Phase: t.Phase,
		State: strings.TrimPrefix(string(t.State), "TASK_STATE_"), Created: t.Created, Updated: t.At, Problem: t.Problem,
		IdempotencyKey: t.workersKey(), Generation: t.Generation, Step: t.Step, Undoing: t.Undoing && t.Phase != Ended, Effect: "none",
	}
	switch {
	case t.Phase == Ended:
		s.Effect = ""
	case t.Unanswered || t.Asking:
		s.Effect = "unknown"
	case t.Touched:
		s.Effect = "some"
	}
	return s
}

// List visits the tasks of a phase, those that have been still for longest first.
func (d *Dispatcher) List(ctx context.Context, phase Phase, visit func(Summary) error) error {
	for last := (Summary{}); ; { // in pages, or a slow reader would hold the connection
		page, err := d.all(ctx, database.SQL(`phase = $1 AND (updated, id) > ($2, $3) ORDER BY updated, id LIMIT 50`, phase, last.Updated.UnixMilli(), last.ID))
		if page == nil {
			return err
		}
		for _, t := range page {
			last = t.summary()
			if err := visit(last); err != nil {
				return err
			}
		}
	}
}

// Show returns one task, with its messages and artifacts.
func (d *Dispatcher) Show(ctx context.Context, id string) (Summary, error) {
	t, err := d.get(ctx, id)
	if err != nil {
		return Summary{}, err
	}
	s := t.summary()
	s.Task, err = d.whole(ctx, t, nil)
	return s, err
}

// Retry takes a task out of the manual queue, and gives it back to the workers.
func (d *Dispatcher) Retry(ctx context.Context, id string, settings *config.Dispatch) error {
	return d.operate(ctx, id, func(t *task) error {
		if op := settings.Operations[t.Operation]; op != nil {
			return t.retry(op)
		}
		return fmt.Errorf("the config has no operation %q", t.Operation)
	})
}

// Resolve ends a task of the manual queue, as COMPLETED, FAILED or CANCELED.
func (d *Dispatcher) Resolve(ctx context.Context, id, as string) error {
	state := a2a.TaskState("TASK_STATE_" + strings.ToUpper(as))
	if !state.Terminal() {
		return fmt.Errorf("a task cannot end as %q", as)
	}
	return d.operate(ctx, id, func(t *task) error { return t.resolve(state) })
}

func (d *Dispatcher) operate(ctx context.Context, id string, change func(*task) error) error {
	t, err := d.get(ctx, id)
	if err == nil {
		_, err = d.update(ctx, t, change)
	}
	return err
}

// Mend is the database.Mender of tasks.
func (d *Dispatcher) Mend(id string, _ int64, sealed []byte) (database.Write, error) {
	t := new(task)
	if err := d.db.Unseal("tasks", id, sealed, t); err != nil || t.Phase == Ended {
		return database.Write{}, err
	}
	t.restored()
	return d.replace(t)
}
