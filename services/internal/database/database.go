// Package database is the state that the services share: one schema and one set of queries for SQLite and PostgreSQL, and River's jobs.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// Timeout is how long the database may take over one request before it counts as down.
const Timeout = 5 * time.Second

// ErrUnavailable marks a failure that says nothing about the request. A write that fails so may yet have been made.
var ErrUnavailable = errors.New("the database does not answer")

// A DB is safe for concurrent use.
type DB struct {
	pool     *sql.DB
	dialect  dialect
	driver   riverdriver.Driver[*sql.Tx]
	listener *pgxpool.Pool // nil for SQLite
	outbox   *river.Client[*sql.Tx]
	vault    *vault.Vault
	settings config.Database
	log      *slog.Logger

	migrated atomic.Bool

	writes  chan *pending
	closed  context.Context
	stop    context.CancelFunc
	writers sync.WaitGroup
}

// A dialect is the little SQL in which the two differ.
type dialect struct {
	now string
	// secondsAgo is the time $1 seconds ago.
	secondsAgo string
}

var (
	sqlite   = dialect{now: `datetime('now', 'subsec')`, secondsAgo: `datetime('now', 'subsec', '-' || $1 || ' seconds')`}
	postgres = dialect{now: `now()`, secondsAgo: `now() - make_interval(secs => $1)`}
)

// Open does not connect, so a service can start before its database. It counts as down until Migrate has succeeded.
func Open(settings config.Database, v *vault.Vault, log *slog.Logger) (*DB, error) {
	db := &DB{settings: settings, vault: v, log: log, writes: make(chan *pending)}
	connect, writers := db.openFile, 1
	if settings.URL != "" {
		connect, writers = db.openServer, 2 // one prepares its group while the other waits for the disk
	}
	err := connect()
	if err == nil {
		db.outbox, err = river.NewClient(db.driver, &river.Config{Logger: log})
	}
	if err != nil {
		return nil, fmt.Errorf("services.database: %w", err)
	}
	db.closed, db.stop = context.WithCancel(context.Background())
	for range writers {
		db.writers.Go(db.keepWriting)
	}
	return db, nil
}

// OpenSQLite opens a file that only its owner may read, and whose commits survive a power cut.
func OpenSQLite(path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// An existing file is not opened here, as closing it would drop this process's locks on it.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // nothing was written
	} else if !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	options := url.Values{"_txlock": {"immediate"}, "_pragma": {"busy_timeout(4000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)"}}
	pool, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?"+options.Encode())
	if err == nil {
		pool.SetMaxOpenConns(1) // it has one writer, and Go's queue for that is fairer than SQLite's
	}
	return pool, err
}

func (db *DB) openFile() (err error) {
	db.pool, err = OpenSQLite(db.settings.File)
	db.dialect, db.driver = sqlite, riversqlite.New(db.pool)
	return err
}

func (db *DB) openServer() error {
	server, err := pgxpool.ParseConfig(db.settings.URL)
	if err != nil {
		return err
	}
	if db.settings.Password != "" {
		server.ConnConfig.Password = db.settings.Password
	}
	server.MaxConns, server.ConnConfig.ConnectTimeout = 1, Timeout
	if db.listener, err = pgxpool.NewWithConfig(context.Background(), server); err != nil {
		return err
	}
	db.pool = stdlib.OpenDB(*server.ConnConfig, stdlib.OptionAfterConnect(db.prepareSession))
	db.pool.SetMaxOpenConns(db.settings.Connections)
	db.pool.SetMaxIdleConns(db.settings.Connections)
	db.dialect, db.driver = postgres, riverdatabasesql.NewWithPgxListener(db.pool, db.listener)
	return nil
}

// Close must follow the last use.
func (db *DB) Close() error {
	db.stop()
	db.writers.Wait()
	if db.listener != nil {
		db.listener.Close()
	}
	return db.pool.Close()
}

// River returns the driver, for a benchmark of River alone.
func (db *DB) River() riverdriver.Driver[*sql.Tx] { return db.driver }

// Each runs a query, and scans each row into the same variables before it calls visit, which may not use the database.
func (db *DB) Each(ctx context.Context, query Statement, into []any, visit func() error) error {
	if !db.migrated.Load() {
		return ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return each(ctx, db.pool, query, into, visit)
}

// One scans the row that a query finds, if it finds one.
func (db *DB) One(ctx context.Context, query Statement, into ...any) (found bool, _ error) {
	err := db.Each(ctx, query, into, func() error {
		found = true
		return nil
	})
	return found, err
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

func each(ctx context.Context, q querier, query Statement, into []any, visit func() error) error {
	rows, err := q.QueryContext(ctx, query.text, query.args...)
	if err != nil {
		return unavailable(err)
	}
	defer func() { _ = rows.Close() }() // Err reports it
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return unavailable(err)
		} else if err := visit(); err != nil {
			return err
		}
	}
	return unavailable(rows.Err())
}

func (db *DB) transact(ctx context.Context, options *sql.TxOptions, work func(*sql.Tx) error) error {
	return db.transactOn(ctx, options, func(_ *sql.Conn, tx *sql.Tx) error { return work(tx) })
}

func (db *DB) transactOn(ctx context.Context, options *sql.TxOptions, work func(*sql.Conn, *sql.Tx) error) error {
	if !db.migrated.Load() {
		return ErrUnavailable
	}
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return unavailable(err)
	}
	defer func() { _ = conn.Close() }() // which only gives it back
	tx, err := conn.BeginTx(ctx, options)
	if err != nil {
		return unavailable(err)
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if err := work(conn, tx); err != nil {
		return err
	}
	return unavailable(tx.Commit())
}

func unavailable(err error) error {
	if err == nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
