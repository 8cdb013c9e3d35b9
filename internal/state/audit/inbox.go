package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// InboxName is the record in which commands leave their changes. A command can
// neither write a chain that a gateway holds nor count on the HSM, and must work without both.
const InboxName = "audit-inbox"

const (
	// maxPosted bounds the inbox, which fills only while no gateway runs.
	maxPosted = 50_000
	// inboxPoll is how often a gateway looks, and inboxLease how long the others leave it what it took.
	inboxPoll, inboxLease = 500 * time.Millisecond, 10 * time.Second
)

// An Inbox has the changes that no gateway has recorded yet.
type Inbox struct {
	Format  int      `json:"format"`
	Changes []Change `json:"changes"`
	// Taker is the chain that is recording them.
	Taker      string    `json:"taker,omitempty"`
	TakenUntil time.Time `json:"taken_until,omitzero"`
}

// updateInbox stores nothing if change returns false.
func (l *Ledger) updateInbox(ctx context.Context, change func(*Inbox) bool) error {
	table := vault.Table[Inbox]{Records: l.Records, Vault: l.Vault}
	_, err := table.Update(ctx, InboxName, func(row vault.Row[Inbox]) (next vault.Row[Inbox], _ error) {
		inbox := row.Value
		if err := checkFormat(InboxName, inbox.Format); err != nil || !change(&inbox) {
			return row, err
		} else if inbox.Format = recordFormat; len(inbox.Changes) > 0 {
			next = table.Seal(InboxName, inbox, time.Now().Add(vault.Forever))
		}
		return next, nil
	})
	return err
}

// Merge adds those of the changes that are not waiting already.
func (l *Ledger) Merge(ctx context.Context, changes ...Change) error {
	var full error
	err := l.updateInbox(ctx, func(inbox *Inbox) bool {
		if len(inbox.Changes) >= maxPosted {
			full = fmt.Errorf("%d changes wait for the audit log; start a gateway, which records them", len(inbox.Changes))
			return false
		}
		news := without(changes, inbox.Changes)
		inbox.Changes = append(inbox.Changes, news...)
		return len(news) > 0
	})
	return cmp.Or(err, full)
}

func without(changes, others []Change) []Change {
	ids := map[string]bool{}
	for _, other := range others {
		ids[other.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return ids[c.ID] })
}

// Do posts a change in the operator's name, and then makes it. If that fails, it posts the error too.
func (l *Ledger) Do(ctx context.Context, change Change, act func() error) error {
	post := func(ctx context.Context) error {
		change.ID, change.By, change.At = rand.Text(), Operator(), time.Now().UTC().Truncate(time.Millisecond)
		return l.Merge(ctx, change)
	}
	err := post(ctx)
	late := errors.Is(err, ledger.ErrNoSpace) && change.Action == Purge // which makes room
	if err != nil && !late {
		return fmt.Errorf("nothing was done, as it could not be noted for the audit log: %w", err)
	}
	if err = act(); err != nil {
		change.Error = clipTo(err.Error(), maxValue)
	} else if !late {
		return nil
	}
	if failure := post(context.WithoutCancel(ctx)); failure != nil {
		return errors.Join(err, fmt.Errorf("how it ended could not be noted for the audit log: %w", failure))
	}
	return err
}

// Waiting returns the changes in the inbox.
func (l *Ledger) Waiting(ctx context.Context) (changes []Change, err error) {
	err = l.updateInbox(ctx, func(inbox *Inbox) bool {
		changes = inbox.Changes
		return false
	})
	return changes, err
}

func (l *Log) keepCollecting(ctx context.Context) {
	if l.options.Ledger != nil {
		retry.Every(ctx, inboxPoll, func() { l.collect(ctx) })
	}
}

// collect moves the inbox into the chain. A change leaves the one only once it is durable in the other.
func (l *Log) collect(ctx context.Context) {
	if l.options.Ledger == nil || l.Failure() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, inboxLease)
	defer cancel()
	var taken []Change
	err := l.options.Ledger.updateInbox(ctx, func(inbox *Inbox) bool {
		if taken = nil; inbox.Taker == l.Chain() || time.Now().After(inbox.TakenUntil) {
			taken, inbox.Taker, inbox.TakenUntil = inbox.Changes, l.Chain(), time.Now().Add(inboxLease)
		}
		return len(taken) > 0
	})
	if err != nil || len(taken) == 0 || l.Record(taken...) != nil { // the store and the writer log their own outages
		return
	}
	_ = l.options.Ledger.updateInbox(context.WithoutCancel(ctx), func(inbox *Inbox) bool { // or else they are recorded again
		*inbox = Inbox{Changes: without(inbox.Changes, taken)}
		return true
	})
}
