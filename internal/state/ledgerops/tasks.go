package ledgerops

import (
	"context"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Summary tells of one task that has a log.
type Summary struct {
	Route string `json:"route"`
	ID    string `json:"id"`
	// App is empty if the owner is missing or unreadable.
	App     string    `json:"app"`
	State   string    `json:"state"`
	Events  uint64    `json:"events"`
	Bytes   int64     `json:"bytes"`
	Expires time.Time `json:"expires"`
}

// List visits one app's tasks, or all, by route and ID.
func (l *Ledger) List(ctx context.Context, app string, visit func(Summary) error) error {
	return l.eachLog(ctx, func(name string) error {
		r, err := l.owner(ctx, ownerName(name))
		if IsDamage(err) {
			l.Report(err)
		} else if err != nil {
			return err
		}
		if app != "" && r.entry.Owner.App != app {
			return nil
		}
		head, err := l.head(ctx, name)
		if err != nil || head.State == ledger.Missing {
			return err
		}
		task := tasklog.Named(name)
		return visit(Summary{task.Route, task.ID, r.entry.Owner.App, stateNames[head.State], head.Last.Seq, head.Bytes, head.Expires.UTC()})
	})
}

// Routes returns the routes that have a task of that ID.
func (l *Ledger) Routes(ctx context.Context, id string) (routes []string, err error) {
	err = l.eachLog(ctx, func(name string) error {
		task := tasklog.Named(name)
		if task.ID != id {
			return nil
		}
		head, err := l.head(ctx, name)
		if head.State != ledger.Missing {
			routes = append(routes, task.Route)
		}
		return err
	})
	return routes, err
}

// Show visits the events that a task has now, and reports those that it cannot open.
func (l *Ledger) Show(ctx context.Context, task tasklog.Task, visit func(tasklog.Event) error) error {
	name := task.Name()
	head, err := l.head(ctx, name)
	if err != nil {
		return err
	}
	if head.State == ledger.Missing {
		return fmt.Errorf("there is no task %q on the route %q", task.ID, task.Route)
	}
	return l.walk(ctx, name, head, func(entry ledger.Entry) error {
		event, err := openEvent(l.Vault, name, entry)
		if err != nil {
			l.Report(err)
			return nil
		}
		return visit(event)
	})
}
