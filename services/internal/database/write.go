package database

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const maxGroup = 128

// A Write is atomic. If its first statement changes no row, nothing else of it happens.
type Write struct {
	// Row names what it competes for. Writes take their locks in that order, so none deadlock.
	Row  string
	If   Statement
	Then []Statement
	// Jobs are its outbox.
	Jobs []Job
}

type pending struct {
	Write
	made bool
	done chan error
}

// Commit returns once a write is durable, and reports whether it was made. Writes that come together share a transaction,
// and so its wait for the disk. They also share a failure, so no statement may fail on a caller's text: store that sealed, or as a Digest.
func (db *DB) Commit(ctx context.Context, w Write) (made bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	p := &pending{Write: w, done: make(chan error, 1)}
	if retry.Send(ctx, db.writes, p) != nil {
		return false, unavailable(ctx.Err())
	}
	select {
	case err := <-p.done:
		return p.made && err == nil, unavailable(err)
	case <-ctx.Done():
		return false, unavailable(ctx.Err())
	}
}

func (db *DB) keepWriting() {
	for {
		select {
		case <-db.closed.Done():
			return
		case first := <-db.writes:
			group := db.gather(first)
			err := db.commit(group)
			for _, p := range group {
				p.done <- err
			}
		}
	}
}

func (db *DB) gather(group ...*pending) []*pending {
	for len(group) < maxGroup {
		select {
		case p := <-db.writes:
			group = append(group, p)
		default:
			return group
		}
	}
	return group
}

func (db *DB) commit(group []*pending) error {
	ctx, cancel := context.WithTimeout(db.closed, Timeout)
	defer cancel()
	slices.SortStableFunc(group, func(a, b *pending) int { return cmp.Compare(a.Row, b.Row) })
	return db.transactOn(ctx, nil, func(conn *sql.Conn, tx *sql.Tx) error {
		var first, then []Statement
		for _, p := range group {
			first = append(first, p.If)
		}
		made, err := db.execAll(ctx, conn, tx, first)
		if err != nil {
			return err
		}
		var jobs []Job
		for i, p := range group {
			if p.made = made[i]; p.made {
				then, jobs = append(then, p.Then...), append(jobs, p.Jobs...)
			}
		}
		if _, err := db.execAll(ctx, conn, tx, then); err != nil {
			return err
		}
		return db.enqueue(ctx, tx, jobs)
	})
}

// execAll reports which statements have changed a row. A server gets them all in one round trip.
func (db *DB) execAll(ctx context.Context, conn *sql.Conn, tx *sql.Tx, statements []Statement) ([]bool, error) {
	changed := make([]bool, len(statements))
	if db.dialect == sqlite || statements == nil {
		for i, statement := range statements {
			rows, err := statement.exec(ctx, tx)
			if changed[i] = rows > 0; err != nil {
				return nil, err
			}
		}
		return changed, nil
	}
	var batch pgx.Batch
	for i, statement := range statements {
		batch.Queue(statement.text, statement.args...).Exec(func(tag pgconn.CommandTag) error {
			changed[i] = tag.RowsAffected() > 0
			return nil
		})
	}
	return changed, conn.Raw(func(driver any) error { return driver.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close() })
}

// FirstUse records an ID until a time, and reports whether it was new to every process on this database.
func (db *DB) FirstUse(ctx context.Context, id string, until time.Time) (bool, error) {
	id = Digest(id)
	return db.Commit(ctx, Write{Row: id, If: SQL(`INSERT INTO first_uses (id, ends) VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, until.UnixMilli())})
}

// Forget deletes the uses and the revoked tokens whose time has passed on every machine's clock.
func (db *DB) Forget(ctx context.Context) error {
	for _, table := range []string{"first_uses", "revoked_tokens"} {
		if err := db.Purge(ctx, table, SQL(`ends < $1`, time.Now().Add(-time.Minute).UnixMilli())); err != nil {
			return err
		}
	}
	return nil
}

// Purge deletes the rows of a table that meet a condition, a few at a time, so that no write waits for long.
func (db *DB) Purge(ctx context.Context, table string, where Statement) error {
	some := SQL(`DELETE FROM `+table+` WHERE id IN (SELECT id FROM `+table+` WHERE `+where.text+` LIMIT 200)`, where.args...)
	for {
		var changed int64
		err := db.transact(ctx, nil, func(tx *sql.Tx) (err error) {
			changed, err = some.exec(ctx, tx)
			return err
		})
		if err != nil || changed == 0 {
			return err
		}
	}
}
