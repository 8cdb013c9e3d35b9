package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/dispatch"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/payments"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

// A Desk is the services' state as a command reaches it, whether or not they are running.
type Desk struct {
	Config   *live.Gateway
	Tasks    *dispatch.Dispatcher
	Consents tokens.Records
	Payments payments.Records

	db *database.DB
}

// Visit opens a config's database for some work. Unless it is to create one, there must be one.
func Visit(ctx context.Context, path string, create bool, log *slog.Logger, work func(*Desk) error) error {
	cfg, err := live.Load(path)
	if err != nil {
		return err
	} else if !cfg.Services.NeedDatabase() {
		return fmt.Errorf(`%s has no services; "qifeng init DIR --with tokens,dispatch" writes a config that has`, path)
	} else if !create && isMissing(cfg.Services.Database.File) {
		return fmt.Errorf("there is no database in %s; the services make it when they first start", cfg.Services.Database.File)
	}
	db, err := database.Open(cfg.Services.Database, cfg.Vault, log)
	if err != nil {
		return err
	}
	if _, err = db.Migrate(ctx); err == nil {
		records := tokens.Records{DB: db, Ledger: reentrant(ledgerOfCommand(cfg, log))}
		err = work(&Desk{Config: cfg, db: db, Tasks: dispatch.New(db, log), Consents: records, Payments: payments.Records(records)})
	}
	return errors.Join(err, db.Close())
}

func isMissing(file string) bool {
	_, err := os.Stat(file)
	return file != "" && errors.Is(err, fs.ErrNotExist)
}

// Assets returns the registry, which must be closed.
func (d *Desk) Assets(log *slog.Logger) (*assets.Registry, error) {
	if d.Config.Services.Assets == nil {
		return nil, fmt.Errorf(`%s has no services.assets; "qifeng init DIR --with assets" writes a config that has`, d.Config.Path())
	}
	r := assets.New(d.db, d.Consents.Ledger, log)
	apply, _, err := r.Configure(d.Config.Gateway)
	if err == nil {
		apply()
	}
	return r, err
}

// Audited makes a change only once it is noted for the audit log.
func (d *Desk) Audited(ctx context.Context, change audit.Change, act func() error) error {
	return d.Consents.Ledger(func(l *ledgerops.Ledger) error { return l.Audit().Do(ctx, change, act) })
}

// Backup writes the database as it stands, still encrypted.
func (d *Desk) Backup(ctx context.Context, w io.Writer) (rows int, _ error) {
	return d.db.Backup(ctx, w)
}

// Restore fills an empty database. Tasks that had not ended go to the manual queue, payments that had not are reconciled, and consents that have since been withdrawn stay so.
func (d *Desk) Restore(ctx context.Context, name string, r io.Reader) (rows int, _ error) {
	err := d.Consents.Ledger(func(l *ledgerops.Ledger) error {
		return l.Audit().Do(ctx, audit.Change{Action: audit.Import, Target: "database:" + name}, func() (err error) {
			rows, err = d.db.Restore(ctx, r, map[string]database.Mender{
				"tasks": d.Tasks.Mend, "drafts": d.Payments.Mend, "approvers": d.Payments.PasskeyMender(ctx, l), "consents": d.Consents.Mender(ctx, l),
			})
			return err
		})
	})
	return rows, err
}

// Reseal opens every stored value, and puts those under an older ledger key under the first.
func (d *Desk) Reseal(ctx context.Context) (opened, resealed int, _ error) { return d.db.Reseal(ctx) }

// TryDatabase says what a config's database is. It creates and changes nothing.
func TryDatabase(ctx context.Context, cfg *live.Gateway, log *slog.Logger) (string, error) {
	if isMissing(cfg.Services.Database.File) {
		return "there is no SQLite file yet, and the services will make it", nil
	}
	db, err := database.Open(cfg.Services.Database, cfg.Vault, log)
	if err != nil {
		return "", err
	}
	name, err := db.Probe(ctx)
	return name + " answers", errors.Join(err, db.Close())
}
