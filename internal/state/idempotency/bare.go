package idempotency

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// surveyName has the format's version in it.
const surveyName = "bare-message-ids 1"

// A survey says that a ledger's histories have been searched, and for how long the findings count.
type survey struct {
	Until time.Time `json:"until"`
}

// BareIDs knows the message IDs that an upstream got without a suffix, from a release that added none.
// A retry of such a message must look the same to the upstream, or that would run it again.
//
// They are copied from the tasks' histories to the keys, once for each ledger, and last as keys do.
type BareIDs struct {
	keys      *Keys
	book      *tasklog.Book
	owners    *owners.Table
	surveying *semaphore.Weighted
	done      atomic.Pointer[survey]
}

// NewBareIDs reads nothing until it is asked.
func NewBareIDs(keys *Keys, book *tasklog.Book, owners *owners.Table) *BareIDs {
	return &BareIDs{keys: keys, book: book, owners: owners, surveying: semaphore.NewWeighted(1)}
}

func bareName(caller identity.Principal, route, id string) string {
	return Scope{Caller: caller, Route: route, Operation: "messageId", Key: id}.RecordName()
}

// Has reports whether this caller sent a message under that very ID. A survey that it begins runs while lasting does.
func (b *BareIDs) Has(ctx, lasting context.Context, caller identity.Principal, route, id string) (bool, error) {
	if b.done.Load() == nil {
		if err := b.surveying.Acquire(ctx, 1); err != nil {
			return false, err
		}
		err := b.survey(lasting)
		if b.surveying.Release(1); err != nil {
			return false, err
		}
	}
	if time.Now().After(b.done.Load().Until) {
		return false, nil
	}
	row, err := b.keys.rows.Get(ctx, bareName(caller, route, id))
	return row.Exists(), err
}

func (b *BareIDs) survey(ctx context.Context) error {
	const atOnce = 32
	surveys := vault.Table[survey]{Records: b.keys.rows.Records, Vault: b.keys.rows.Vault}
	if b.done.Load() != nil {
		return nil
	}
	row, err := surveys.Get(ctx, surveyName)
	if err != nil {
		return err
	} else if row.Exists() {
		b.done.Store(&row.Value)
		return nil
	}
	logs, err := b.book.Logs.LogNames(ctx)
	if err != nil {
		return err
	}
	found, began := survey{time.Now().Add(b.keys.Retention)}, time.Now()
	searches, searching := errgroup.WithContext(ctx)
	searches.SetLimit(atOnce)
	for _, name := range logs {
		searches.Go(func() error { return b.search(searching, tasklog.Named(name), began, found.Until) })
	}
	if err := searches.Wait(); err != nil {
		return err
	}
	if len(logs) == 0 { // a new ledger
		found.Until = began
	} else if _, err := surveys.Swap(ctx, surveyName, row, surveys.Seal(surveyName, found, began.Add(vault.Forever))); err != nil {
		return err
	}
	b.done.Store(&found)
	return nil
}

// search passes over a task that has been quiet for longer than a key lasts, or that nobody can read.
func (b *BareIDs) search(ctx context.Context, task tasklog.Task, now, until time.Time) error {
	head, err := b.book.Head(ctx, task, envelope.Cursor{})
	if err != nil || now.Sub(head.Expires.Add(-b.book.Retention)) > b.keys.Retention {
		return unlessUnreadable(err)
	}
	owner, err := b.owners.Look(ctx, owners.Task(task.Route, task.ID))
	if err != nil {
		return unlessUnreadable(err)
	}
	ids := map[string]bool{}
	_, err = b.book.Walk(ctx, task, func(e *tasklog.Event) error {
		for id := range a2a.SentMessageIDs(e.Data) {
			ids[id] = true
		}
		return ctx.Err()
	})
	err, suffix := unlessUnreadable(err), MessageSuffix(owner.Owner)
	for id := range ids {
		if name := bareName(owner.Owner, task.Route, id); err == nil && !strings.HasSuffix(id, suffix) {
			_, err = b.keys.rows.Swap(ctx, name, vault.Row[entry]{}, b.keys.rows.Seal(name, entry{}, until))
		}
	}
	return err
}

func unlessUnreadable(err error) error {
	if errors.Is(err, owners.ErrNotOwner) || errors.Is(err, vault.ErrDamaged) || errors.Is(err, tasklog.ErrImporting) || errors.As(err, new(vault.UnknownKeyError)) {
		return nil
	}
	return err
}
