package ledgerops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var errGone = errors.New("it expired or was removed while it was being read; try again")

// stateNames are in the export format, and in what scripts read.
var stateNames = []string{
	ledger.Recording: "recording", ledger.Waiting: "waiting", ledger.Finished: "finished",
	ledger.Stalled: "stalled", ledger.Lost: "lost", ledger.Full: "full", ledger.Importing: "importing",
}

// ownerName is the name of the record that says whose a log is.
func ownerName(log string) string {
	task := tasklog.Named(log)
	return string(owners.Task(task.Route, task.ID))
}

// A record is a stored one, opened. Its Value is nil if there is none.
type record struct {
	ledger.Record
	name  string
	plain []byte
}

func openRecord(v *vault.Vault, name string, stored ledger.Record) (r record, err error) {
	if r = (record{Record: stored, name: name}); stored.Value == nil {
		return r, nil
	}
	if r.plain, err = v.Open(stored.Value, vault.RecordPlace(name)); err != nil {
		return r, damagef("record %q: %w", name, err)
	}
	return r, nil
}

func (l *Ledger) record(ctx context.Context, name string) (record, error) {
	stored, err := l.Store.Record(ctx, name)
	if err != nil {
		return record{}, about("record", name, err)
	}
	return openRecord(l.Vault, name, stored)
}

// An ownerRecord is one of the owner table. A missing one has the zero entry.
type ownerRecord struct {
	record
	entry owners.Entry
}

func (r record) asOwner() (ownerRecord, error) {
	o := ownerRecord{record: r}
	if r.Value != nil && json.Unmarshal(r.plain, &o.entry) != nil {
		return o, damagef("record %q: %w", r.name, vault.ErrDamaged)
	}
	return o, nil
}

func (l *Ledger) owner(ctx context.Context, name string) (ownerRecord, error) {
	r, err := l.record(ctx, name)
	if err != nil {
		return ownerRecord{}, err
	}
	return r.asOwner()
}

func openEvent(v *vault.Vault, name string, entry ledger.Entry) (tasklog.Event, error) {
	event, err := (&tasklog.Book{Vault: v}).Open(name, entry)
	if err != nil {
		return event, Damage{err}
	}
	return event, nil
}

func (l *Ledger) head(ctx context.Context, name string) (ledger.Log, error) {
	head, _, err := l.Store.Read(ctx, name, envelope.Cursor{}, 0)
	if err == nil && int(head.State) >= len(stateNames) {
		return head, damagef("task %q has the unknown state %d", name, head.State)
	}
	return head, about("task", name, err)
}

// walk visits a log's entries as far as head, however it has grown since, and
// requires that they lead there without a gap.
func (l *Ledger) walk(ctx context.Context, name string, head ledger.Log, visit func(ledger.Entry) error) error {
	var at envelope.Cursor
	for limit := ledger.MaxEntries; at.Seq < head.Last.Seq; {
		now, page, err := l.Store.Read(ctx, name, at, limit)
		switch err = cmp.Or(ctx.Err(), err); {
		case errors.Is(err, ledger.ErrDamaged) && limit > 1:
			limit = 1 // to find the place
			continue
		case errors.Is(err, ledger.ErrDamaged):
			return damagef("task %q lacks event %d of %d, so no later one can be read", name, at.Seq+1, head.Last.Seq)
		case errors.Is(err, ledger.ErrUnknownCursor), err == nil && len(page) == 0:
			return fmt.Errorf("task %q: %w", name, errGone)
		case err != nil:
			return about("task", name, err)
		case at.Seq+uint64(len(page)) > now.Last.Seq:
			return damagef("task %q has events beyond its head, %s", name, now.Last)
		}
		for _, entry := range page[:min(uint64(len(page)), head.Last.Seq-at.Seq)] {
			if err := visit(entry); err != nil {
				return err
			}
			at = entry.Cursor
		}
	}
	if at != head.Last {
		return damagef("task %q ends at %s, but its head says %s", name, at, head.Last)
	}
	return nil
}
