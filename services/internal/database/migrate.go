package database

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/rivermigrate"
)

//go:embed migrations
var migrations embed.FS

// migrationLock is the number of PostgreSQL's advisory lock: "qifeng" in ASCII.
const migrationLock = 0x716966656e67

// ErrUnfit says that waiting would not help.
var ErrUnfit = errors.New("the database cannot be used")

func (db *DB) migrator(steps fs.FS) (*goose.Provider, error) {
	kind := goose.DialectSQLite3
	if db.dialect == postgres {
		kind = goose.DialectPostgres
	}
	steps, _ = fs.Sub(steps, "migrations") // the name is sound
	return goose.NewProvider(kind, db.pool, steps, goose.WithTableName("qifeng_schema"), goose.WithDisableGlobalRegistry(true))
}

// Migrate brings the schema, and River's, up to this release, and returns its version. Processes that start together take turns.
func (db *DB) Migrate(ctx context.Context) (version int64, _ error) {
	return db.migrate(ctx, migrations)
}

func (db *DB) migrate(ctx context.Context, steps fs.FS) (int64, error) {
	unlock, err := db.lock(ctx)
	if err != nil {
		return 0, unavailable(err)
	}
	defer unlock()
	ours, err := db.migrator(steps)
	if err != nil {
		return 0, err
	}
	stored, latest, err := ours.GetVersions(ctx)
	if err != nil {
		return 0, unavailable(err)
	} else if stored > latest {
		return 0, fmt.Errorf("%w: its schema has version %d, and this release reads up to %d", ErrUnfit, stored, latest)
	}
	rivers, err := rivermigrate.New(db.driver, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	if _, err = rivers.Migrate(ctx, rivermigrate.DirectionUp, nil); err == nil {
		_, err = ours.Up(ctx)
	}
	if err == nil {
		db.migrated.Store(true)
	}
	return latest, unavailable(err)
}

func (db *DB) lock(ctx context.Context) (unlock func(), _ error) {
	if db.dialect == sqlite {
		file := flock.New(db.settings.File + ".lock")
		_, err := file.TryLockContext(ctx, pollInterval)
		return func() { _ = file.Unlock() }, err // the process's end releases it too
	}
	tx, err := db.pool.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = tx.Rollback() } // as does the connection's
	if _, err = tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, migrationLock); err != nil {
		unlock()
	}
	return unlock, err
}

// Probe connects, and changes nothing. It says what the database is.
func (db *DB) Probe(ctx context.Context) (string, error) {
	query := `SELECT 'SQLite ' || sqlite_version() FROM (SELECT count(*) FROM sqlite_schema)`
	if db.dialect == postgres {
		query = `SELECT 'PostgreSQL ' || current_setting('server_version')`
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var name string
	err := db.pool.QueryRowContext(ctx, query).Scan(&name)
	return name, unavailable(err)
}

// prepareSession runs on each new connection, since the server may have been set up anew, or replaced.
// It makes commits wait for the disk, and keeps a machine that has frozen from holding its locks.
func (db *DB) prepareSession(ctx context.Context, conn *pgx.Conn) error {
	var syncs bool
	err := conn.QueryRow(ctx, `SELECT current_setting('fsync') = 'on',
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
		set_config('default_transaction_isolation', 'read committed', false),
		set_config('idle_in_transaction_session_timeout', '1min', false)`).Scan(&syncs, nil, nil, nil)
	if err == nil && !syncs && !db.settings.AllowUnsafe {
		return fmt.Errorf("%w: the server has fsync off, so a power cut would lose tasks", ErrUnfit)
	}
	return err
}
