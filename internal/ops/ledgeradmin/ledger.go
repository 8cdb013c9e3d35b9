// Package ledgeradmin is what an operator does to the ledger, also beside a running gateway.
package ledgeradmin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// A Ledger is the one that a gateway.yaml names. Each method opens it, and prints what it finds or does.
type Ledger struct {
	Config string
	Log    *slog.Logger
}

// use runs work on a store that exists already.
func (a Ledger) use(work func(*live.Gateway, *ledgerops.Ledger) error) error {
	cfg, err := live.Load(a.Config)
	if err != nil {
		return err
	}
	return a.visit(cfg, false, func(l *ledgerops.Ledger) error { return work(cfg, l) })
}

// visit runs work, prints what it reports, and fails if any of that was damage.
func (a Ledger) visit(cfg *live.Gateway, create bool, work func(*ledgerops.Ledger) error) error {
	store, err := backends.OpenAsGuest(cfg, create, a.Log)
	if err != nil {
		return err
	}
	var damaged int
	err = work(&ledgerops.Ledger{Store: store, Vault: cfg.Vault, Report: func(err error) {
		if fmt.Fprintln(os.Stderr, err); ledgerops.IsDamage(err) {
			damaged++
		}
	}})
	if err == nil && damaged > 0 {
		err = fmt.Errorf("problems found: %d", damaged)
	}
	return errors.Join(err, store.Close())
}

// Check decrypts everything, and counts by key.
func (a Ledger) Check(ctx context.Context) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		census, err := l.Check(ctx)
		if err != nil {
			return err
		}
		return printCensus(census, l.Vault.KeyIDs())
	})
}

func printCensus(census *ledgerops.Census, configured []vault.KeyID) error {
	fmt.Println("checked:", describe(census.Counts))
	t := console.NewTable("KEY", "EVENTS", "RECORDS", "CONFIG")
	for i, id := range configured {
		t.Row(id, census.ByKey[id].Events, census.ByKey[id].Records, fmt.Sprintf("ledger.keys[%d]", i))
	}
	for _, id := range slices.SortedFunc(maps.Keys(census.ByKey), func(a, b vault.KeyID) int { return bytes.Compare(a[:], b[:]) }) {
		if !slices.Contains(configured, id) {
			t.Row(id, census.ByKey[id].Events, census.ByKey[id].Records, "missing")
		}
	}
	return t.Flush()
}

func describe(c ledgerops.Counts) string {
	return fmt.Sprintf("%d tasks, %d events, %d records", c.Tasks, c.Events, c.Records)
}

// Export creates a file.
func (a Ledger) Export(ctx context.Context, path string, skipDamaged bool) error {
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		var written ledgerops.Counts
		err := durable.Create(path, 0o600, func(w io.Writer) (err error) {
			written, err = l.Export(ctx, w, skipDamaged)
			return err
		})
		if errors.Is(err, ledgerops.ErrDamage) {
			return fmt.Errorf("%w\nRun \"qifeng ledger check\". With --skip-damaged, the rest is exported", err)
		} else if err == nil {
			fmt.Println("exported:", describe(written))
		}
		return err
	})
}

// Import reads a whole export before it adds any of it.
func (a Ledger) Import(ctx context.Context, path string) error {
	cfg, err := live.Load(a.Config)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	archive, err := ledgerops.Validate(ctx, file, cfg.Vault)
	if err != nil {
		return fmt.Errorf("nothing was imported from %s: %w", path, err)
	}
	return a.visit(cfg, true, func(l *ledgerops.Ledger) error {
		var done ledgerops.Imported
		err := l.Audit().Do(ctx, audit.Change{Action: audit.Import, Target: "file:" + filepath.Base(path)}, func() (err error) {
			done, err = l.Import(ctx, archive)
			return err
		})
		fmt.Printf("imported: %s\nalready there: %s\nexpired: %s\n", describe(done.Added), describe(done.Present), describe(done.Expired))
		if err != nil {
			return fmt.Errorf("%w\nThe import is unfinished. Running it again is safe", err)
		} else if done.Conflicting.Tasks > 0 {
			return fmt.Errorf("tasks that conflict with the store, and were left out: %d", done.Conflicting.Tasks)
		}
		return nil
	})
}

// Purge removes an app's tasks and idempotency keys.
func (a Ledger) Purge(ctx context.Context, app string, dryRun bool) error {
	return a.use(func(cfg *live.Gateway, l *ledgerops.Ledger) error {
		if cfg.Apps[app] != nil {
			a.Log.Warn("the app is still in the config, so it can add more, and after a purge its retries are forwarded anew", "app", app)
		}
		var done ledgerops.Purged
		purge := func() (err error) {
			done, err = l.Purge(ctx, ledgerops.Purge{App: app, Tombstones: cfg.Ledger.OwnerRetention.Duration, DryRun: dryRun})
			return err
		}
		var err error
		removed, closed := "removed", "closed"
		if dryRun {
			removed, closed, err = "would remove", "would close", purge()
		} else {
			err = l.Audit().Do(ctx, audit.Change{Action: audit.Purge, Target: "app:" + app}, purge)
		}
		fmt.Printf("%s: %d task logs, %d events, %d task owners, %d idempotency keys\n%s: %d contexts\n",
			removed, done.Logs, done.Events, done.Owners, done.Keys, closed, done.Contexts)
		return err
	})
}

// ForgetChain accepts that a chain of the audit log is cut or gone.
func (a Ledger) ForgetChain(ctx context.Context, chain, reason string) error {
	if len(reason) > revocation.MaxText {
		return console.Usagef("a reason may have at most %d bytes", revocation.MaxText)
	}
	return a.use(func(_ *live.Gateway, l *ledgerops.Ledger) error {
		return l.Audit().Forget(ctx, strings.ToLower(strings.TrimSpace(chain)), reason)
	})
}
