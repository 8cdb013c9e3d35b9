package sample

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/dispatch/worker"
)

// The books have no key that would absorb a repeat, so only the fence keeps an entry from being made twice.
const entriesTable = `CREATE TABLE IF NOT EXISTS entries (task TEXT NOT NULL, step BIGINT NOT NULL, attempt BIGINT NOT NULL, amount BIGINT NOT NULL)`

// A script is what a first message may have under "sample" in its metadata, to rehearse more than one quick step.
type script struct {
	Steps int `json:"steps"`
	// After this step it asks for input, and in this one it fails.
	AskAfter int `json:"ask_after"`
	FailIn   int `json:"fail_in"`
	// A step's first attempt stalls for so many milliseconds, as a frozen process would: before its transaction, inside it, and after it.
	Before int `json:"stall_before"`
	Inside int `json:"stall_inside"`
	After  int `json:"stall_after"`
	// Its later attempts stall before theirs.
	Later int `json:"stall_later"`
	// Size is that of each step's document, in bytes.
	Size int64 `json:"size"`
}

type clerk struct {
	books   *sql.DB
	current atomic.Pointer[config.Gateway]
	stalled sync.Map // from each *worker.Job to what releases it
}

// step makes one entry. The last repeats the caller's latest message.
func (c *clerk) step(ctx context.Context, job *worker.Job) (worker.Outcome, error) {
	var s script
	if given := job.Messages[0].Metadata["sample"]; given != nil && json.Unmarshal(given, &s) != nil {
		return worker.Failed(`the metadata's "sample" must be an object of whole numbers`), nil
	} else if job.Step == s.FailIn {
		return worker.Failed("the sample worker was asked to fail"), nil
	}
	if job.Attempt > 1 {
		s.Before, s.Inside, s.After = s.Later, 0, 0
	}
	c.stall(job, "before", s.Before)
	err := c.once(context.WithoutCancel(ctx), job, func(tx *sql.Tx) error {
		c.stall(job, "inside", s.Inside)
		_, err := tx.Exec(`INSERT INTO entries (task, step, attempt, amount) VALUES ($1, $2, $3, 1)`, job.Task, job.Step, job.Attempt)
		return err
	})
	if op := c.current.Load().Services.Dispatch.Operations[job.Operation]; err == nil && op != nil && op.Documents.Deliver != "" {
		err = statement(job, s.Size)
	}
	c.stall(job, "after", s.After)
	switch {
	case job.Step == s.AskAfter:
		return worker.NeedInput("What shall I say?", nil), err
	case job.Step < s.Steps:
		return worker.Next(nil), err
	}
	return worker.Completed(worker.Artifact{ID: "echo", Parts: []worker.Part{{Text: job.Text()}}}), err
}

func (c *clerk) stall(job *worker.Job, where string, milliseconds int) {
	if milliseconds <= 0 {
		return
	}
	stalled, release := context.WithTimeout(context.Background(), min(time.Duration(milliseconds)*time.Millisecond, time.Minute))
	defer release()
	c.stalled.Store(job, release)
	defer c.stalled.Delete(job)
	_ = job.Progress(fmt.Sprintf("attempt %d of step %d is %s its transaction", job.Attempt, job.Step, where)) // a frozen worker would not know that nobody listens
	<-stalled.Done()
}

// release ends the stalls of first attempts, or of later ones.
func (c *clerk) release(_ http.ResponseWriter, r *http.Request) {
	for job, release := range c.stalled.Range {
		if (job.(*worker.Job).Attempt == 1) == (r.PathValue("which") == "first") {
			release.(context.CancelFunc)()
		}
	}
}

// undo sets a contrary entry against each of the task's.
func (c *clerk) undo(ctx context.Context, job *worker.Job) error {
	return c.once(ctx, job, func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO entries (task, step, attempt, amount) SELECT task, step, attempt, -amount FROM entries WHERE task = $1`, job.Task)
		return err
	})
}

// once has an effect in one transaction with the fence.
func (c *clerk) once(ctx context.Context, job *worker.Job, effect func(*sql.Tx) error) error {
	return c.transact(ctx, func(tx *sql.Tx) error {
		if repeated, err := job.Fence(ctx, tx); err != nil || repeated {
			return err
		}
		return effect(tx)
	})
}

func (c *clerk) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := c.books.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// showLines serves a query whose rows are lines of JSON.
func (c *clerk) showLines(query string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rows, err := c.books.QueryContext(r.Context(), query)
		var lines []byte
		for err == nil && rows.Next() {
			var line []byte
			err = rows.Scan(&line)
			lines = append(append(lines, line...), '\n')
		}
		if rows != nil {
			err = errors.Join(err, rows.Err(), rows.Close())
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/x-ndjson")
		_, _ = w.Write(lines) // the caller may have left
	}
}

// statement gives a make-believe one of a size, with a card number that the guard masks in its summary.
func statement(job *worker.Job, size int64) error {
	const line = "2026-01-05,6222021234567890128,CNY,1200.50\n"
	text := strings.Repeat(line, 4096)
	var pieces []io.Reader
	for size = min(cmp.Or(size, int64(len(line))), 5<<30); size > 0; size -= int64(len(text)) {
		pieces = append(pieces, strings.NewReader(text[:min(size, int64(len(text)))]))
	}
	return job.Document(worker.Document{ID: "statement", Name: "statement.csv", MediaType: "text/csv", Summary: "The statement of card 6222021234567890128."}, io.MultiReader(pieces...))
}
