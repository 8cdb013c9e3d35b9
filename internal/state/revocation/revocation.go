// Package revocation keeps the list of what may no longer call, or be called.
//
// The list is one record, so that it is read and lost whole. Copies of it merge,
// with the later word on each target winning, so a running gateway mends a loss.
package revocation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// RecordName is where the list is stored.
const RecordName = "revocations"

// These bound the list, which every gateway reads five times a second.
const (
	MaxEntries = 20000
	MaxText    = 512
	// reserved entries are not for tokens, so that a full list can still take what covers many.
	reserved = 1000
)

// ErrFull refuses a token's revocation.
var ErrFull = errors.New("no room for more tokens")

// liftKept outlasts any gateway that might still hold what was lifted.
const liftKept = 30 * 24 * time.Hour

// The kinds of target.
const (
	App     = "app"
	Key     = "key"
	Subject = "subject"
	Token   = "token"
	Tool    = "tool"
)

// A Target is something that can be revoked.
type Target struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
	// App narrows it to one app's calls.
	App string `json:"app,omitempty"`
}

func (t Target) String() string {
	if t.App != "" {
		return fmt.Sprintf("%s %q of the app %s", t.Kind, t.ID, t.App)
	}
	return fmt.Sprintf("%s %q", t.Kind, t.ID)
}

// Targets returns all by which a caller, and the tools that it uses, can be revoked.
func Targets(c *identity.Caller, tools ...string) []Target {
	targets := append(make([]Target, 0, 8+len(tools)), []Target{
		{App, c.App, c.App}, {Key, c.Key, c.App}, {Subject, c.Subject, c.App}, {Subject, c.Actor, c.App},
		{Token, c.TokenID, c.App}, {Token, c.TokenDigest, c.App}, {Token, c.Consent, c.App},
		{Token, strings.ToUpper(c.TokenDigest), c.App}, // as some tools print a hash
	}...)
	for _, tool := range tools {
		targets = append(targets, Target{Tool, tool, c.App})
	}
	return slices.DeleteFunc(targets, func(t Target) bool { return t.ID == "" })
}

// An Entry is the latest word on a target.
type Entry struct {
	Target
	At     time.Time `json:"at"`
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
	Lifted bool      `json:"lifted,omitempty"`
	// Swept says that a gateway has been through the tasks that it affects.
	Swept bool `json:"swept,omitempty"`
}

func (e Entry) ended() bool { return !e.Until.IsZero() && e.Until.Before(time.Now()) }

// InForce reports whether the entry revokes its target now.
func (e Entry) InForce() bool { return !e.Lifted && !e.ended() }

// A List is not changed once it is shared.
type List map[Target]Entry

// Match returns the first of the targets that is revoked.
func (l List) Match(targets []Target) (Target, bool) {
	for _, t := range targets {
		for _, form := range [...]Target{t, {Kind: t.Kind, ID: t.ID}} {
			if entry, listed := l[form]; listed && entry.InForce() {
				return form, true
			}
		}
	}
	return Target{}, false
}

// Entries returns the entries, oldest first.
func (l List) Entries() []Entry {
	return slices.SortedFunc(maps.Values(l), func(a, b Entry) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) })
}

// InForce returns the entries that revoke something now, oldest first.
func (l List) InForce() []Entry {
	return slices.DeleteFunc(l.Entries(), func(e Entry) bool { return !e.InForce() })
}

// add reports whether the entry was news.
func (l List) add(e Entry) bool {
	known, listed := l[e.Target]
	news := !listed || e.At.After(known.At) || e.At.Equal(known.At) && e.Swept && !known.Swept
	if news {
		l[e.Target] = e
	}
	return news
}

func listOf(entries []Entry) List {
	l := List{}
	for _, e := range entries {
		l.add(e)
	}
	return l
}

// A Table is the list in a store.
type Table struct{ vault.Table[[]Entry] }

// NewTable returns the list in these records.
func NewTable(records ledger.Records, v *vault.Vault) Table {
	return Table{vault.Table[[]Entry]{Records: records, Vault: v}}
}

// Read returns the stored list.
func (t Table) Read(ctx context.Context) (List, error) {
	row, err := t.Get(ctx, RecordName)
	return listOf(row.Value), err
}

// Revoke durably revokes a target, until a time or for ever.
func (t Table) Revoke(ctx context.Context, target Target, until time.Time, reason string) error {
	return t.update(ctx, func(l List) (bool, error) {
		switch _, listed := l[target]; {
		case listed:
		case target.Kind == Token && len(l) >= MaxEntries-reserved:
			return false, fmt.Errorf("the list has %d entries, and %w; revoke a subject or a key in their place", len(l), ErrFull)
		case len(l) >= MaxEntries:
			return false, fmt.Errorf("the list has its %d entries already", MaxEntries)
		}
		return l.add(Entry{Target: target, At: l.nextTime(target), Until: until, Reason: reason}), nil
	})
}

// Lift ends a revocation.
func (t Table) Lift(ctx context.Context, target Target) error {
	return t.update(ctx, func(l List) (bool, error) {
		if entry, listed := l[target]; !listed || !entry.InForce() {
			return false, fmt.Errorf("the list has no %s", target)
		}
		return l.add(Entry{Target: target, At: l.nextTime(target), Lifted: true}), nil
	})
}

// nextTime wins over the standing entry, even one from a clock that is ahead.
func (l List) nextTime(target Target) time.Time {
	if now := time.Now().UTC(); now.After(l[target].At) {
		return now
	}
	return l[target].At.Add(time.Millisecond)
}

// Merge stores those of the entries that are news.
func (t Table) Merge(ctx context.Context, entries []Entry) error {
	return t.update(ctx, func(l List) (changed bool, _ error) {
		for _, e := range entries {
			changed = !e.obsolete() && l.add(e) || changed
		}
		return changed, nil
	})
}

// An entry that has ended is kept a while, or an older one might come back in its place.
// obsolete lets a token's entry go once it has done its work, since the token service adds one for each withdrawal.
func (e Entry) obsolete() bool {
	return !e.InForce() && (time.Since(e.At) > liftKept || (e.Kind == Token || e.IsOfSessions()) && !e.Lifted && e.Swept)
}

func (t Table) update(ctx context.Context, change func(List) (bool, error)) error {
	_, err := t.Update(ctx, RecordName, func(row vault.Row[[]Entry]) (vault.Row[[]Entry], error) {
		l := listOf(slices.DeleteFunc(slices.Clone(row.Value), Entry.obsolete))
		if changed, err := change(l); !changed {
			return row, err
		}
		return t.Seal(RecordName, l.Entries(), time.Now().Add(vault.Forever)), nil
	})
	return err
}
