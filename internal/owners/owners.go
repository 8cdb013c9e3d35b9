// Package owners is the one table of who owns each task and context.
package owners

import (
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/internal/vault"
)

// ErrNotOwner says that something is another's or unknown. Nobody may learn which.
var ErrNotOwner = errors.New("it is not the caller's")

// Prefix starts the name of each of the table's records.
const Prefix = "owner "

// A Name is a task or a context. IDs are the upstream's, so each route has its own.
type Name string

// Task names an A2A or MCP task.
func Task(route, id string) Name { return Name(Prefix + "task " + route + " " + id) }

// Context names an A2A context.
func Context(route, id string) Name { return Name(Prefix + "context " + route + " " + id) }

// An Entry is what is known of a task or context.
type Entry struct {
	// Owner is the zero Principal for what nobody may ever use again.
	Owner identity.Principal `json:"owner"`
	// Extensions is the A2A-Extensions header with which a task began.
	Extensions string `json:"extensions,omitempty"`
}

// A Table keeps each entry for Retention after its latest claim.
type Table struct {
	Rows      vault.Table[Entry]
	Retention time.Duration
}

// Look returns the entry, or ErrNotOwner if nobody owns it.
func (t *Table) Look(ctx context.Context, name Name) (Entry, error) {
	row, err := t.Rows.Get(ctx, string(name))
	if err == nil && row.Value.Owner.App == "" {
		err = ErrNotOwner
	}
	return row.Value, err
}

// Check returns ErrNotOwner unless the caller owns it.
func (t *Table) Check(ctx context.Context, name Name, caller identity.Principal) error {
	entry, err := t.Look(ctx, name)
	if err == nil && entry.Owner != caller {
		return ErrNotOwner
	}
	return err
}

// Claim records an owner durably, or returns ErrNotOwner if there is another.
// A later claim of the owner's keeps the first entry for longer.
func (t *Table) Claim(ctx context.Context, name Name, entry Entry) error {
	var old vault.Row[Entry]
	for {
		next := t.Rows.Seal(string(name), entry, time.Now().Add(t.Retention))
		standing, err := t.Rows.Swap(ctx, string(name), old, next)
		switch {
		case err != nil:
			return err
		case !standing.Exists(): // it has just expired
		case standing.Value.Owner != entry.Owner:
			return ErrNotOwner
		case standing.Is(next) || old.Exists(): // if not by this claim, it was renewed by one at the same time
			return nil
		default:
			entry = standing.Value
		}
		old = standing
	}
}
