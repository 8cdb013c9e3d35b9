package serviceadmin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/services"
	"github.com/qifeng-gateway/qifeng/services/dispatch"
)

// ListTasks prints those of one phase.
func (a Admin) ListTasks(ctx context.Context, phase string, asJSON bool) error {
	return a.visit(ctx, func(d *services.Desk) error {
		return console.List(asJSON, []any{"TASK", "OPERATION", "APP", "SUBJECT", "STATE", "SINCE", "EFFECT", "PROBLEM"}, func(s dispatch.Summary) []any {
			return []any{s.ID, s.Operation, s.App, s.Subject, s.State, s.Updated.Format(time.RFC3339), cmp.Or(s.Effect, "-"), s.Problem}
		}, func(visit func(dispatch.Summary) error) error { return d.Tasks.List(ctx, dispatch.Phase(phase), visit) })
	})
}

// ShowTask prints one, whole.
func (a Admin) ShowTask(ctx context.Context, id string) error {
	return a.visit(ctx, func(d *services.Desk) error {
		task, err := d.Tasks.Show(ctx, taskID(id))
		if err != nil {
			return err
		}
		return console.JSONLine(task)
	})
}

func taskID(typed string) string { return strings.ToUpper(strings.TrimSpace(typed)) }

// RetryTask gives one back to the workers.
func (a Admin) RetryTask(ctx context.Context, id, reason string) error {
	return a.decide(ctx, taskID(id), audit.Change{Action: audit.Retry, Reason: reason}, "queued again:", func(d *services.Desk) error {
		return d.Tasks.Retry(ctx, taskID(id), d.Config.Services.Dispatch)
	})
}

// ResolveTask ends one.
func (a Admin) ResolveTask(ctx context.Context, id, as, reason string) error {
	if as = strings.Replace(strings.ToLower(as), "cancelled", "canceled", 1); !slices.Contains([]string{"completed", "failed", "canceled"}, as) {
		return console.Usagef("--as must be completed, failed or canceled")
	}
	change := audit.Change{Action: audit.Resolve, Reason: reason, Items: []audit.Item{{Name: "state", After: as}}}
	return a.decide(ctx, taskID(id), change, as+":", func(d *services.Desk) error { return d.Tasks.Resolve(ctx, taskID(id), as) })
}

func (a Admin) decide(ctx context.Context, id string, change audit.Change, done string, act func(*services.Desk) error) error {
	return a.visit(ctx, func(d *services.Desk) error {
		if d.Config.Services.Dispatch == nil {
			return fmt.Errorf("%s has no services.dispatch", a.Config)
		}
		task, err := d.Tasks.Show(ctx, id)
		if err != nil {
			return err
		}
		change.Target, change.App = "task:"+id, task.App
		if err = d.Audited(ctx, change, func() error { return act(d) }); err == nil {
			fmt.Println(done, id)
		}
		return err
	})
}
