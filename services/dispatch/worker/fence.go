package worker

import (
	"context"
	"database/sql"
	"errors"
	"math"
)

// FenceTable is the table that Fence needs in the downstream's own database, on PostgreSQL or SQLite.
const FenceTable = `CREATE TABLE IF NOT EXISTS qifeng_fences (
	idempotency_key TEXT PRIMARY KEY,
	generation      BIGINT NOT NULL,
	step            BIGINT NOT NULL,
	earlier_step    BIGINT NOT NULL
)`

// undone is the step of an undo, which no other can follow.
const undone = math.MaxInt32

// ErrFenced says that a later generation has been here, or that the task has been undone. Return it, and commit nothing.
var ErrFenced = errors.New("this generation of the task may no longer act")

// Fence must be the first statement of the one transaction in which a step, or an undo, has its effect.
// If it returns repeated, that effect has been committed before: make no change, commit, and give the same outcome.
//
// It locks the task's row until the transaction ends. So a new generation either comes first, and the old one
// is refused, or it waits, and then sees what the old one has committed.
func (j *Job) Fence(ctx context.Context, tx *sql.Tx) (repeated bool, _ error) {
	step := j.Step
	if j.Undo {
		step = undone
	}
	var earlier int
	err := tx.QueryRowContext(ctx, `
		INSERT INTO qifeng_fences AS f (idempotency_key, generation, step, earlier_step) VALUES ($1, $2, $3, 0)
		ON CONFLICT (idempotency_key) DO UPDATE
		SET generation = excluded.generation, earlier_step = f.step, step = CASE WHEN f.step > excluded.step THEN f.step ELSE excluded.step END
		WHERE f.generation <= excluded.generation
		RETURNING earlier_step`, j.IdempotencyKey, j.Generation, step).Scan(&earlier)
	if errors.Is(err, sql.ErrNoRows) || earlier == undone && !j.Undo {
		return false, ErrFenced
	}
	return err == nil && earlier >= step, err
}
