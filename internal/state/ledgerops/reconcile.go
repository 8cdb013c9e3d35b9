package ledgerops

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// An Unsettled task lost its authority, and was not seen to stop.
type Unsettled struct {
	Route string `json:"route"`
	ID    string `json:"id"`
	identity.Principal
	Tool string `json:"tool,omitempty"`
}

func (l *Ledger) owners(retention time.Duration) *owners.Table {
	return &owners.Table{Rows: vault.Table[owners.Entry]{Records: l.Store, Vault: l.Vault}, Retention: retention}
}

// Reconciling visits the tasks that an operator has to look into.
func (l *Ledger) Reconciling(ctx context.Context, visit func(Unsettled) error) error {
	return l.eachRecord(ctx, owners.TaskPrefix, func(name string) error {
		r, err := l.owner(ctx, name)
		if err != nil || r.entry.Standing != owners.Reconciling {
			return err
		}
		task := tasklog.Named(strings.TrimPrefix(name, owners.TaskPrefix))
		return visit(Unsettled{task.Route, task.ID, r.entry.Owner, r.entry.Tool})
	})
}

// Reconciled takes a task off that list, and keeps its owner for the retention.
func (l *Ledger) Reconciled(ctx context.Context, task tasklog.Task, retention time.Duration) error {
	_, marked, err := l.owners(retention).Mark(ctx, owners.Task(task.Route, task.ID), owners.Reconciling, owners.Stopped)
	if err == nil && !marked {
		err = fmt.Errorf("no task %q is reconciling on the route %q", task.ID, task.Route)
	}
	return err
}
