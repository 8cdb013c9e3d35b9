package ledgeradmin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

// Revoke stops a target for a period, or with none, until that is lifted.
func (a Ledger) Revoke(ctx context.Context, target revocation.Target, period time.Duration, reason string) error {
	return a.use(func(cfg *live.Gateway, l *ledgerops.Ledger) error {
		if err := checkRegistered(cfg, target); err != nil {
			return err
		}
		change := audit.Change{Action: audit.Revoke, Reason: reason}
		if period > 0 {
			change.Until = time.Now().Add(period).UTC()
		}
		return record(ctx, l, change, "revoked:", target, func(t revocation.Table) error { return t.Revoke(ctx, target, change.Until, reason) })
	})
}

// Lift ends a revocation.
func (a Ledger) Lift(ctx context.Context, target revocation.Target, reason string) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		return record(ctx, l, audit.Change{Action: audit.Lift, Reason: reason}, "lifted:", target, func(t revocation.Table) error { return t.Lift(ctx, target) })
	})
}

// record makes a change to the revocations, which the audit log is told of.
func record(ctx context.Context, l *ledgerops.Ledger, change audit.Change, done string, target revocation.Target, edit func(revocation.Table) error) error {
	change.Target, change.App = target.Kind+":"+target.ID, target.App
	err := l.Audit().Do(ctx, change, func() error { return edit(revocation.NewTable(l.Store, l.Vault)) })
	if err == nil {
		fmt.Println(done, target)
	}
	return err
}

// checkRegistered catches a slip that would leave the operator sure of a revocation that matches nothing.
func checkRegistered(cfg *live.Gateway, target revocation.Target) error {
	app := target.App
	if target.Kind == revocation.App {
		app = target.ID
	}
	if app != "" && cfg.Apps[app] == nil {
		return fmt.Errorf("nothing was revoked: the config has no app %q", app)
	}
	if target.Kind != revocation.Key {
		return nil
	}
	var known []string
	for id, a := range cfg.Apps {
		for _, k := range slices.Concat(a.SigningKeys, a.EncryptionKeys) {
			if app == "" || app == id {
				known = append(known, k.Key.ID().String())
			}
		}
		for key := range a.APIKeys {
			if app == "" || app == id {
				known = append(known, key.String())
			}
		}
	}
	if !slices.Contains(known, target.ID) {
		return fmt.Errorf("nothing was revoked: %q is not among the partners' key IDs, %s", target.ID, strings.Join(slices.Sorted(slices.Values(known)), ", "))
	}
	return nil
}

// Revocations prints those in force that name an app, or with no app, all.
func (a Ledger) Revocations(ctx context.Context, app string, asJSON bool) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		list, err := revocation.NewTable(l.Store, l.Vault).Read(ctx)
		if err != nil {
			return err
		}
		entries := slices.DeleteFunc(list.InForce(), func(e revocation.Entry) bool {
			return app != "" && e.App != app && e.Target != revocation.Target{Kind: revocation.App, ID: app}
		})
		table := console.NewTable("KIND", "ID", "APP", "SINCE", "UNTIL", "REASON")
		for i, e := range entries {
			table.Row(e.Kind, e.ID, cmp.Or(e.App, "-"), e.At.Format(time.RFC3339), console.Time(e.Until), e.Reason)
			entries[i].Swept = false // the gateways' own bookkeeping
		}
		if asJSON {
			return console.JSONLines(entries)
		}
		return table.Flush()
	})
}
