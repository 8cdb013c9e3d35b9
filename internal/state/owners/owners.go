// Package owners is the one table of who owns each task and context.
package owners

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// ErrNotOwner says that something is another's or unknown. Nobody may learn which.
var ErrNotOwner = errors.New("it is not the caller's")

const patience = 5 * time.Second // for a failing store

// What the names of the table's records start with.
const (
	Prefix        = "owner "
	TaskPrefix    = Prefix + "task "
	ContextPrefix = Prefix + "context "
)

// A Name is a task or a context. IDs are the upstream's, so each route has its own.
type Name string

// Task names an A2A or MCP task.
func Task(route, id string) Name { return Name(TaskPrefix + route + " " + id) }

// Context names an A2A context.
func Context(route, id string) Name { return Name(ContextPrefix + route + " " + id) }

// An Entry is what is known of a task or context.
type Entry struct {
	// Owner is the zero Principal for what nobody may ever use again.
	Owner identity.Principal `json:"owner"`
	// Extensions is the A2A-Extensions header with which a task began.
	Extensions string `json:"extensions,omitempty"`
	// Accounts are all that it has concerned so far.
	Accounts []string `json:"accounts,omitempty"`

	Bound Bound `json:"bound,omitzero"`
	// Caller is the owner as at a task's latest turn, whose authority it runs on.
	Caller identity.Caller `json:"caller,omitzero"`
	// Turns counts the messages to an A2A task. Only the holder of its lease may claim a new count.
	Turns int `json:"turns,omitempty"`
	// Tool is the one that made an MCP task.
	Tool     string   `json:"tool,omitempty"`
	Standing Standing `json:"standing,omitempty"`
	// TooLate says that a Reconciling task has completed or is gone, so that nothing is left to cancel.
	TooLate bool `json:"too_late,omitempty"`
}

// A Standing says whether a task's authority was withdrawn, and what came of that.
type Standing string

// The standings.
const (
	Running     Standing = ""
	Reconciling Standing = "reconciling" // it may still be running, or have taken effect
	Stopped     Standing = "stopped"
	Ended       Standing = "ended" // an MCP task, by itself
)

// AwaitsCancellation reports whether the upstream is still to be asked to stop the task.
func (e Entry) AwaitsCancellation() bool { return e.Standing == Reconciling && !e.TooLate }

func (e Entry) with(later Entry) Entry {
	e.Caller, e.Accounts = later.Caller, Union(e.Accounts, later.Accounts)
	e.Bound, e.Turns = e.Bound.With(later.Bound), cmp.Or(later.Turns, e.Turns)
	return e
}

// Besides returns the accounts that a sorted list lacks.
func Besides(accounts, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(accounts), func(account string) bool {
		_, found := slices.BinarySearch(sorted, account)
		return found
	})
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
func (t *Table) Check(ctx context.Context, name Name, caller identity.Principal) (Entry, error) {
	entry, err := t.Look(ctx, name)
	if err == nil && entry.Owner != caller {
		return Entry{}, ErrNotOwner
	}
	return entry, err
}

// Claim records an owner durably, or returns ErrNotOwner if there is another.
// A later claim of the owner's adds to the first entry, and keeps it for longer.
func (t *Table) Claim(ctx context.Context, name Name, claim Entry) error {
	var old vault.Row[Entry]
	for entry := claim; ; {
		next := t.Rows.Seal(string(name), entry, time.Now().Add(t.Retention))
		standing, err := t.Rows.Swap(ctx, string(name), old, next)
		switch {
		case err != nil, standing.Is(next):
			return err
		case !standing.Exists(): // it has just expired
		case standing.Value.Owner != claim.Owner:
			return ErrNotOwner
		default:
			if entry = standing.Value.with(claim); old.Exists() && reflect.DeepEqual(entry, standing.Value) {
				return nil // a like claim renewed it at the same time
			}
		}
		old = standing
	}
}

// Secure is Claim for what the upstream has already begun. It outlasts a short
// outage, since without an owner the task would run on out of everyone's reach.
func (t *Table) Secure(ctx context.Context, name Name, claim Entry) error {
	return retry.Persist(ctx, patience, func() error { return t.Claim(ctx, name, claim) }, ErrNotOwner, vault.ErrDamaged)
}

// Mark changes a task's standing, and reports whether it was this call that did.
func (t *Table) Mark(ctx context.Context, name Name, from, to Standing) (Entry, bool, error) {
	return t.amend(ctx, name, from, func(e *Entry) { e.Standing = to })
}

// MarkTooLate sets TooLate.
func (t *Table) MarkTooLate(ctx context.Context, name Name) error {
	_, _, err := t.amend(ctx, name, Reconciling, func(e *Entry) { e.TooLate = true })
	return err
}

func (t *Table) amend(ctx context.Context, name Name, from Standing, change func(*Entry)) (Entry, bool, error) {
	row, err := t.Rows.Get(ctx, string(name))
	for err == nil && row.Exists() && row.Value.Standing == from {
		entry := row.Value
		change(&entry)
		next := t.Rows.Seal(string(name), entry, time.Now().Add(t.Retention))
		old := row
		// The very same row is tried again, by which a write that was applied is known for ours.
		if err = retry.Persist(ctx, patience, func() (err error) {
			row, err = t.Rows.Swap(ctx, string(name), old, next)
			return err
		}, vault.ErrDamaged); err == nil && row.Is(next) {
			return entry, true, nil
		}
	}
	return row.Value, false, err
}
