package sample

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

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
}

type clerk struct {
	books   *sql.DB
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
	tx, err := c.books.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	repeated, err := job.Fence(ctx, tx)
	if err == nil && !repeated {
		err = effect(tx)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// showBooks gives a line of JSON for each entry.
func (c *clerk) showBooks(w http.ResponseWriter, r *http.Request) {
	rows, err := c.books.QueryContext(r.Context(), `SELECT json_object('task', task, 'step', step, 'attempt', attempt, 'amount', amount) FROM entries`)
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
