package ledgerops

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Purge says what to remove.
type Purge struct {
	App string
	// Tombstones is how long nobody may claim the app's contexts.
	Tombstones time.Duration
	DryRun     bool
}

// Purged counts what was removed, or would be.
type Purged struct{ Logs, Events, Owners, Keys, Contexts int }

type purger struct {
	*Ledger
	Purge
	done Purged
}

// Purge removes what an app has left, and reports the owners that it cannot read.
func (l *Ledger) Purge(ctx context.Context, purge Purge) (Purged, error) {
	p := &purger{Ledger: l, Purge: purge}
	err := l.eachRecord(ctx, owners.TaskPrefix, func(name string) error { return p.task(ctx, name) })
	if err == nil {
		err = l.eachRecord(ctx, idempotency.Prefix+p.App+" ", func(name string) error { return p.key(ctx, name) })
	}
	if err == nil { // last, since only this needs free space
		err = l.eachRecord(ctx, owners.ContextPrefix, func(name string) error { return p.context(ctx, name) })
	}
	return p.done, err
}

// task removes the owner last, since a second run finds the log by it.
func (p *purger) task(ctx context.Context, name string) error {
	r, err := p.owner(ctx, name)
	if err != nil || r.entry.Owner.App != p.App {
		return err
	}
	log := strings.TrimPrefix(name, owners.TaskPrefix)
	head, err := p.head(ctx, log)
	if err != nil && !IsDamage(err) {
		return err
	}
	if err != nil || head.State != ledger.Missing {
		if !p.DryRun {
			if err := p.Store.DeleteLog(ctx, log); err != nil {
				return about("task", log, err)
			}
		}
		p.done.Logs, p.done.Events = p.done.Logs+1, p.done.Events+int(head.Last.Seq)
	}
	return p.replace(ctx, name, r.Value, ledger.Record{}, &p.done.Owners)
}

// key needs no ledger key, since the name says whose it is.
func (p *purger) key(ctx context.Context, name string) error {
	r, err := p.Store.Record(ctx, name)
	if err != nil || r.Value == nil {
		return about("record", name, err)
	}
	return p.replace(ctx, name, r.Value, ledger.Record{}, &p.done.Keys)
}

func (p *purger) context(ctx context.Context, name string) error {
	r, err := p.owner(ctx, name)
	if err != nil || r.entry.Owner.App != p.App {
		return err
	}
	expires := time.Now().Add(max(p.Tombstones, time.Until(r.Expires)))
	tombstone := vault.Table[owners.Entry]{Vault: p.Vault}.Seal(name, owners.Entry{}, expires)
	return p.replace(ctx, name, r.Value, tombstone.Record, &p.done.Contexts)
}

func (p *purger) replace(ctx context.Context, name string, old []byte, next ledger.Record, count *int) error {
	if !p.DryRun {
		standing, err := p.Store.Swap(ctx, name, old, next)
		if err != nil {
			return about("record", name, err)
		}
		if !bytes.Equal(standing, next.Value) {
			return damagef("record %q changed meanwhile, so a gateway still serves the app", name)
		}
	}
	*count++
	return nil
}
