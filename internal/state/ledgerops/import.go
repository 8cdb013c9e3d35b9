package ledgerops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// All imports write under one epoch, so that none waits for a killed one's lease.
// They cannot mix two histories, since each change says where the log must end.
var importEpoch = ledger.Epoch([]byte("importer"))

const (
	importLease = 10 * time.Minute
	pageBytes   = 1 << 20
)

// Imported counts what became of an Archive's items.
type Imported struct{ Added, Present, Expired, Conflicting Counts }

type importer struct {
	*Ledger
	done Imported
}

// Import adds what the store lacks, under the current key. It reports each task
// for which the store has another owner or another history.
func (l *Ledger) Import(ctx context.Context, archive *Archive) (Imported, error) {
	i := &importer{Ledger: l}
	err := archive.read(ctx, func(r record) error { return i.addRecord(ctx, r) }, func(log *archivedLog) error {
		outcome, err := i.addLog(ctx, log)
		if err != nil && expired(log.head.Expires) && errors.Is(err, ledger.ErrFenced) {
			outcome, err = &i.done.Expired, nil
		}
		if err == nil {
			outcome.Tasks, outcome.Events = outcome.Tasks+1, outcome.Events+int(log.head.Last.Seq)
		}
		return about("task", log.name, err)
	})
	return i.done, err
}

func expired(t time.Time) bool { return !t.After(time.Now()) }

func (i *importer) addRecord(ctx context.Context, r record) error {
	if expired(r.Expires) {
		i.done.Expired.Records++
		return nil
	}
	sealed := i.Vault.Seal(nil, r.plain, vault.RecordPlace(r.name))
	standing, err := i.Store.Swap(ctx, r.name, nil, ledger.Record{Value: sealed, Expires: r.Expires})
	if err == nil && i.improves(r, standing) {
		standing, err = i.Store.Swap(ctx, r.name, standing, ledger.Record{Value: sealed, Expires: r.Expires})
	}
	if err != nil {
		return about("record", r.name, err)
	} else if bytes.Equal(standing, sealed) {
		i.done.Added.Records++
		return nil
	}
	i.done.Present.Records++
	switch {
	case r.name == revocation.RecordName: // neither list may hide the other's entries
		return merge(r, func(entries []revocation.Entry) error {
			return revocation.NewTable(i.Store, i.Vault).Merge(ctx, entries)
		})
	case r.name == audit.InboxName: // likewise
		return merge(r, func(inbox audit.Inbox) error { return i.Audit().Merge(ctx, inbox.Changes...) })
	case strings.HasPrefix(r.name, totals.Prefix): // nor what was spent before the export, or since
		return merge(r, func(day totals.Day) error {
			_, err := totals.Merge(ctx, totals.Rows{Records: i.Store, Vault: i.Vault}, r.name, day)
			return about("record", r.name, err)
		})
	}
	return nil
}

func merge[T any](r record, into func(T) error) error {
	var value T
	if json.Unmarshal(r.plain, &value) != nil {
		return damagef("record %q: %w", r.name, vault.ErrDamaged)
	}
	return into(value)
}

// improves is true of a key that a gateway, started before the import, could only mark as lost.
func (i *importer) improves(r record, standing []byte) bool {
	if !strings.HasPrefix(r.name, idempotency.Prefix) || idempotency.IsLost(r.plain) {
		return false
	}
	plain, _ := i.Vault.Open(standing, vault.RecordPlace(r.name))
	return idempotency.IsLost(plain)
}

// addLog returns where the log is to be counted.
func (i *importer) addLog(ctx context.Context, log *archivedLog) (*Counts, error) {
	standing, err := i.owner(ctx, log.owner.name)
	if expired(log.head.Expires) || expired(log.owner.Expires) {
		return &i.done.Expired, nil
	} else if err != nil {
		return nil, err
	}
	if owner, err := log.owner.asOwner(); err != nil || owner.entry.Owner != standing.entry.Owner {
		return i.conflict(log, "another owner"), err
	}

	// A look comes first, since acquiring a gateway's log would disturb it.
	head, err := i.head(ctx, log.name)
	if err != nil {
		return nil, err
	}
	if !vacant(head) {
		return i.compare(ctx, log)
	}
	if head, err = i.Store.Acquire(ctx, log.name, importEpoch, importLease, log.head.Expires); errors.Is(err, ledger.ErrHeld) {
		return i.compare(ctx, log)
	} else if err != nil {
		return nil, err
	}
	if err := log.skipTo(ctx, head.Last.Seq); err != nil {
		return nil, err
	}
	if vacant(head) && log.at == head.Last {
		return &i.done.Added, i.fill(ctx, log)
	}
	// A gateway came between, or the first half is from another export.
	if err := i.Store.Append(ctx, &ledger.Change{Name: log.name, Writer: importEpoch, After: head.Last, Log: head, Release: true}); err != nil {
		return nil, err
	}
	return i.conflict(log, "another history"), nil
}

// vacant reports whether an import may write a log. One that was only just acquired is Recording and empty.
func vacant(head ledger.Log) bool {
	return head.State == ledger.Missing || head.State == ledger.Importing || head.State == ledger.Recording && head.Last.Seq == 0
}

// compare says whether the log that the store keeps has all of the archived one.
func (i *importer) compare(ctx context.Context, log *archivedLog) (*Counts, error) {
	_, _, err := i.Store.Read(ctx, log.name, log.head.Last, 0)
	if errors.Is(err, ledger.ErrUnknownCursor) {
		return i.conflict(log, "another history, or a shorter one"), nil
	}
	return &i.done.Present, err
}

func (i *importer) conflict(log *archivedLog, what string) *Counts {
	i.Report(fmt.Errorf("task %q is not imported: in the store it has %s", log.name, what))
	return &i.done.Conflicting
}

// fill appends the remaining events. The log gets its own state only with the last.
func (i *importer) fill(ctx context.Context, log *archivedLog) error {
	for {
		change := &ledger.Change{Name: log.name, Writer: importEpoch, After: log.at, Log: log.head}
		for size := 0; log.at.Seq < log.head.Last.Seq && len(change.Entries) < ledger.MaxEntries && size < pageBytes; {
			value, place, err := log.next(ctx)
			if err != nil {
				return err
			}
			change.Entries, size = append(change.Entries, ledger.Entry{Cursor: log.at, Data: i.Vault.Seal(nil, value, place)}), size+len(value)
		}
		if change.Log.Last, change.Release = log.at, log.at.Seq == log.head.Last.Seq; !change.Release {
			change.Log.State = ledger.Importing
		}
		if err := i.Store.Append(ctx, change); err != nil || change.Release {
			return err
		}
	}
}
