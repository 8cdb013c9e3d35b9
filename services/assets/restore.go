package assets

import (
	"context"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// restoredRecord has the time of the database's latest restore, in the ledger.
const restoredRecord = "assets restored v1"

func restoredIn(l *ledgerops.Ledger) vault.Table[time.Time] {
	return vault.Table[time.Time]{Records: l.Store, Vault: l.Vault}
}

// NoteRestore records that the database no longer knows all that the open sessions have loaded.
func (r *Registry) NoteRestore(ctx context.Context) error {
	now := time.Now().UTC()
	return r.ledger(func(l *ledgerops.Ledger) error {
		return restoredIn(l).Put(ctx, restoredRecord, now, now.Add(longestSession))
	})
}

// endForgotten ends all sessions from before a restore that could have loaded an asset, as nobody can tell which did.
func (r *Registry) endForgotten(ctx context.Context, l *ledgerops.Ledger, id string) error {
	settings := r.current.Load()
	restored, err := restoredIn(l).Get(ctx, restoredRecord)
	until := restored.Value.Add(settings.SessionLifetime)
	if err != nil || time.Now().After(until) {
		return err
	}
	var apps []string
	for caller, seats := range settings.Seats {
		for _, seat := range seats {
			if slices.Contains(packagesOf(settings.Applications[seat.Application]), pack.PackageOf(id)) {
				apps = append(apps, caller[0])
			}
		}
	}
	apps = slices.Compact(slices.Sorted(slices.Values(apps)))
	r.log.Warn("the database was restored without its latest loads, so these apps' callers are held until they name a session opened since", "apps", apps, "until", until)
	return revocation.NewTable(l.Store, l.Vault).EndAllSessions(ctx, apps, restored.Value, until, id)
}
