package ledgeradmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

// List prints an app's tasks, or with no app, all.
func (a Ledger) List(ctx context.Context, app string, asJSON bool) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		if asJSON {
			return l.List(ctx, app, console.JSONLine)
		}
		table := console.NewTable("ROUTE", "TASK", "APP", "STATE", "EVENTS", "BYTES", "EXPIRES")
		return errors.Join(l.List(ctx, app, func(s ledgerops.Summary) error {
			table.Row(s.Route, s.ID, cmp.Or(s.App, "?"), s.State, s.Events, s.Bytes, s.Expires.Format(time.RFC3339))
			return nil
		}), table.Flush())
	})
}

// Show prints a task's events. It needs no route if only one has that ID.
func (a Ledger) Show(ctx context.Context, task tasklog.Task, asJSON bool) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		if task.Route == "" {
			routes, err := l.Routes(ctx, task.ID)
			switch {
			case err != nil:
				return err
			case len(routes) == 0:
				return fmt.Errorf("there is no task %q", task.ID)
			case len(routes) > 1:
				return console.Usagef("the routes %q each have a task %q; choose one with --route", routes, task.ID)
			}
			task.Route = routes[0]
		}
		show := printEvent
		if asJSON {
			show = printEventJSON
		}
		return l.Show(ctx, task, show)
	})
}

func printEvent(e tasklog.Event) error {
	mark := "-"
	if e.Resync {
		mark = "resync"
	}
	_, err := fmt.Printf("%s  %-6s  %s  %s\n", e.Cursor, mark, console.Printable(cmp.Or(string(e.Type), "-")), console.Printable(string(e.Data)))
	return err
}

func printEventJSON(e tasklog.Event) error {
	line := struct {
		Cursor string  `json:"cursor"`
		Resync bool    `json:"resync"`
		Type   string  `json:"type"`
		Data   *string `json:"data,omitempty"`
		Binary []byte  `json:"data_base64,omitempty"`
	}{Cursor: e.Cursor.String(), Resync: e.Resync, Type: string(e.Type), Binary: e.Data}
	if utf8.Valid(e.Data) {
		line.Data, line.Binary = new(string(e.Data)), nil
	}
	return console.JSONLine(line)
}

// Reconciling prints the tasks that lost their authority and could not be cancelled.
func (a Ledger) Reconciling(ctx context.Context, asJSON bool) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		if asJSON {
			return l.Reconciling(ctx, console.JSONLine)
		}
		table := console.NewTable("ROUTE", "TASK", "APP", "TENANT", "SUBJECT", "TOOL")
		return errors.Join(l.Reconciling(ctx, func(task ledgerops.Unsettled) error {
			table.Row(task.Route, task.ID, task.App, cmp.Or(task.Tenant, "-"), task.Subject, cmp.Or(task.Tool, "-"))
			return nil
		}), table.Flush())
	})
}

// Reconciled takes a task off that list.
func (a Ledger) Reconciled(ctx context.Context, task tasklog.Task) error {
	return a.use(func(cfg *live.Gateway, l *ledgerops.Ledger) error {
		return l.Audit().Do(ctx, audit.Change{Action: audit.Reconcile, Target: "task:" + task.ID}, func() error {
			return l.Reconciled(ctx, task, cfg.Ledger.OwnerRetention.Duration)
		})
	})
}
