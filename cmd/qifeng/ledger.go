package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

type ledgerCommand struct {
	List   ledgerListCommand   `cmd:"" help:"List the tasks."`
	Show   ledgerShowCommand   `cmd:"" help:"Print one task's events."`
	Check  ledgerCheckCommand  `cmd:"" help:"Decrypt everything, name what is damaged, and count by key. Exits 1 on damage."`
	Export ledgerExportCommand `cmd:"" help:"Write all but the nonces to a new file, still encrypted."`
	Import ledgerImportCommand `cmd:"" help:"Add what an export has and the store lacks."`
	Purge  ledgerPurgeCommand  `cmd:"" help:"Remove a departing partner's tasks and idempotency keys."`

	Reconciling reconcilingCommand `cmd:"" help:"List the tasks that lost their authority and could not be cancelled."`
	Reconciled  reconciledCommand  `cmd:"" help:"Take a task off that list, once it has been looked into."`
}

type ledgerFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
}

// use runs work on a store that exists already.
func (f ledgerFlags) use(log *slog.Logger, work func(*config.Gateway, *ledgerops.Ledger) error) error {
	cfg, err := config.LoadGateway(f.Config)
	if err != nil {
		return err
	}
	return visitLedger(cfg, false, log, func(l *ledgerops.Ledger) error { return work(cfg, l) })
}

// visitLedger runs work, prints what it reports, and fails if any of that was damage.
func visitLedger(cfg *config.Gateway, create bool, log *slog.Logger, work func(*ledgerops.Ledger) error) error {
	store, err := openAsGuest(cfg, create, log)
	if err != nil {
		return err
	}
	var damaged int
	err = work(&ledgerops.Ledger{Store: store, Vault: cfg.Ledger.Vault, Report: func(err error) {
		if fmt.Fprintln(os.Stderr, err); ledgerops.IsDamage(err) {
			damaged++
		}
	}})
	if err == nil && damaged > 0 {
		err = fmt.Errorf("problems found: %d", damaged)
	}
	return errors.Join(err, store.Close())
}

type guestStore interface {
	ledgerops.Store
	io.Closer
}

// openAsGuest gives no clock window, which leaves the nonces to the gateways.
func openAsGuest(cfg *config.Gateway, create bool, log *slog.Logger) (guestStore, error) {
	if cfg.Redis != nil {
		options := *cfg.Redis
		options.Logger = log
		return redisstore.Open(options)
	}
	if gateway, err := storerpc.Dial(cfg.StateDir); !errors.Is(err, storerpc.ErrNoGateway) {
		return gateway, err
	}
	if !create {
		if found, err := pebble.Peek(cfg.StateDir, vfs.Default); err != nil {
			return nil, fmt.Errorf("there is no store in %s: %w", cfg.StateDir, err)
		} else if !found.Exists {
			return nil, fmt.Errorf("there is no store in %s", cfg.StateDir)
		}
	}
	return pebblestore.Open(cfg.StateDir, pebblestore.Options{Reserve: int64(cfg.Ledger.DiskReserve), Logger: log})
}

// An appID is never empty, which would mean all apps or none.
type appID string

func (a *appID) UnmarshalText(text []byte) error {
	if *a = appID(text); !envelope.ValidAppID(string(text)) {
		return errors.New("an app's ID is 1 to 64 letters, digits, dots, underscores or hyphens")
	}
	return nil
}

type ledgerListCommand struct {
	ledgerFlags
	App  appID `placeholder:"ID" help:"Only this app's tasks."`
	JSON bool  `help:"Print a line of JSON for each task."`
}

func (c *ledgerListCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		if c.JSON {
			return l.List(ctx, string(c.App), func(task ledgerops.Summary) error { return printJSONLine(task) })
		}
		table := newTable("ROUTE", "TASK", "APP", "STATE", "EVENTS", "BYTES", "EXPIRES")
		return errors.Join(l.List(ctx, string(c.App), table.task), table.Flush())
	})
}

type ledgerShowCommand struct {
	ledgerFlags
	Task  string `arg:"" help:"The task's ID."`
	Route string `placeholder:"PATH" help:"The task's route, if several have that ID."`
	JSON  bool   `help:"Print a line of JSON for each event."`
}

func (c *ledgerShowCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		if c.Route == "" {
			routes, err := l.Routes(ctx, c.Task)
			switch {
			case err != nil:
				return err
			case len(routes) == 0:
				return fmt.Errorf("there is no task %q", c.Task)
			case len(routes) > 1:
				return exitError{exitUsage, fmt.Errorf("the routes %q each have a task %q; choose one with --route", routes, c.Task)}
			}
			c.Route = routes[0]
		}
		show := printEvent
		if c.JSON {
			show = printEventJSON
		}
		return l.Show(ctx, tasklog.Task{Route: c.Route, ID: c.Task}, show)
	})
}

type ledgerCheckCommand struct{ ledgerFlags }

func (c *ledgerCheckCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		census, err := l.Check(ctx)
		if err != nil {
			return err
		}
		return printCensus(census, l.Vault.KeyIDs)
	})
}

type ledgerExportCommand struct {
	ledgerFlags
	File        string `arg:"" help:"The file to create."`
	SkipDamaged bool   `help:"Leave out what is damaged, and write the rest. It then still exits 1."`
}

func (c *ledgerExportCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		var written ledgerops.Counts
		err := durable.Create(c.File, 0o600, func(w io.Writer) (err error) {
			written, err = l.Export(ctx, w, c.SkipDamaged)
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

type ledgerImportCommand struct {
	ledgerFlags
	File string `arg:"" help:"An export."`
}

func (c *ledgerImportCommand) Run(ctx context.Context, log *slog.Logger) error {
	cfg, err := config.LoadGateway(c.Config)
	if err != nil {
		return err
	}
	file, err := os.Open(c.File)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	archive, err := ledgerops.Validate(ctx, file, cfg.Ledger.Vault)
	if err != nil {
		return fmt.Errorf("nothing was imported from %s: %w", c.File, err)
	}
	return visitLedger(cfg, true, log, func(l *ledgerops.Ledger) error {
		var done ledgerops.Imported
		err := l.Audit().Do(ctx, audit.Change{Action: audit.Import, Target: "file:" + filepath.Base(c.File)}, func() (err error) {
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

type ledgerPurgeCommand struct {
	ledgerFlags
	App    appID `required:"" placeholder:"ID" help:"The app, which need not be in the config."`
	DryRun bool  `help:"Only count."`
}

func (c *ledgerPurgeCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(cfg *config.Gateway, l *ledgerops.Ledger) error {
		if cfg.Apps[string(c.App)] != nil {
			log.Warn("the app is still in the config, so it can add more, and after a purge its retries are forwarded anew", "app", c.App)
		}
		var done ledgerops.Purged
		purge := func() (err error) {
			done, err = l.Purge(ctx, ledgerops.Purge{App: string(c.App), Tombstones: cfg.Ledger.OwnerRetention.Duration, DryRun: c.DryRun})
			return err
		}
		var err error
		removed, closed := "removed", "closed"
		if c.DryRun {
			removed, closed, err = "would remove", "would close", purge()
		} else {
			err = l.Audit().Do(ctx, audit.Change{Action: audit.Purge, Target: "app:" + string(c.App)}, purge)
		}
		fmt.Printf("%s: %d task logs, %d events, %d task owners, %d idempotency keys\n%s: %d contexts\n",
			removed, done.Logs, done.Events, done.Owners, done.Keys, closed, done.Contexts)
		return err
	})
}
