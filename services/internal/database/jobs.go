package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	pollInterval = 100 * time.Millisecond
	// grace is how long jobs may go on once their process is to stop.
	grace = 5 * time.Second
)

var errTakenOver = errors.New("the job's lease has lapsed, and it was taken over")

// A Job says that a row needs work. The row holds all the rest, so a job can be run again, or replaced by another.
type Job struct {
	Queue string `json:"-"`
	Row   string `json:"row"`
	// Serial is set when it runs. A job that was made later has a higher one.
	Serial int64 `json:"-"`
}

// Kind implements river.JobArgs.
func (Job) Kind() string { return "qifeng.v1" }

func (db *DB) enqueue(ctx context.Context, tx *sql.Tx, jobs []Job) error {
	if len(jobs) == 0 {
		return nil
	}
	all := make([]river.InsertManyParams, len(jobs))
	for i, job := range jobs {
		all[i] = river.InsertManyParams{Args: job, InsertOpts: &river.InsertOpts{Queue: job.Queue}}
	}
	_, err := db.outbox.InsertManyFastTx(ctx, tx, all)
	return unavailable(err)
}

// A Queue is work that every process on the database shares.
type Queue struct {
	Name        string
	Concurrency int
	// Lease is how long a silent process keeps its jobs.
	Lease time.Duration
	// Work returns 0 if the job is done, or else when to run it again. Its context ends if the job is taken over.
	Work func(context.Context, Job) (again time.Duration)
}

// A crew is one process's share of a Queue. River rescues a job only by its age, so the leases are kept here, in the job's attempted_at.
type crew struct {
	river.WorkerDefaults[Job]
	Queue
	db *DB

	mu   sync.Mutex
	held map[int64]context.CancelCauseFunc
}

// Work runs a queue's jobs until ctx ends, and waits for those under way.
func (db *DB) Work(ctx context.Context, q Queue) error {
	c, workers := &crew{Queue: q, db: db, held: map[int64]context.CancelCauseFunc{}}, river.NewWorkers()
	river.AddWorker(workers, c)
	client, err := river.NewClient(db.driver, &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{q.Name: {MaxWorkers: q.Concurrency}}, Logger: slog.New(warningsOf{db.log.Handler()}),
		JobTimeout: -1, SoftStopTimeout: grace, FetchCooldown: 5 * time.Millisecond, FetchPollInterval: pollInterval, CompletedJobRetentionPeriod: time.Minute,
	})
	if err != nil {
		return err
	}
	for backoff := (retry.Backoff{First: pollInterval, Last: 2 * time.Second}); client.Start(ctx) != nil; { // the service reports a database that is down
		if !backoff.Wait(ctx) {
			return nil
		}
	}
	for stopped, tick := client.Stopped(), time.Tick(q.Lease/3); ; {
		select {
		case <-stopped:
			return nil
		case <-tick:
			c.keepLeases()
		}
	}
}

func (c *crew) keepLeases() {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if err := c.renew(ctx); err == nil { // first, or after an outage it would take over from itself
		c.takeOver(ctx)
	}
}

// Work implements river.Worker. It never fails a job, so River never gives one up.
func (c *crew) Work(ctx context.Context, job *river.Job[Job]) error {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	c.held[job.ID] = cancel
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.held, job.ID)
		cancel(nil)
	}()
	if again := c.Queue.Work(ctx, Job{Queue: c.Name, Row: job.Args.Row, Serial: job.ID}); again > 0 {
		return river.JobSnooze(again)
	}
	return nil
}

// renew extends the leases of this process's jobs, and ends those that it has lost.
func (c *crew) renew(ctx context.Context) error {
	c.mu.Lock()
	lost := maps.Clone(c.held)
	c.mu.Unlock()
	for some := range slices.Chunk(slices.Sorted(maps.Keys(lost)), 512) {
		var id int64
		renewal := In(SQL(`UPDATE river_job SET attempted_at = `+c.db.dialect.now+` WHERE state = 'running' AND id`), some).With(`RETURNING id`)
		if err := each(ctx, c.db.pool, renewal, []any{&id}, func() error { delete(lost, id); return nil }); err != nil {
			return err
		}
	}
	for _, cancel := range lost {
		cancel(errTakenOver)
	}
	return nil
}

// takeOver puts a new job in the place of each whose lease has lapsed. If it revived the old one, its former holder could still end it.
func (c *crew) takeOver(ctx context.Context) {
	var jobs []Job
	lapsed := SQL(fmt.Sprintf(`UPDATE river_job SET state = 'cancelled', finalized_at = %s WHERE state = 'running' AND attempted_at < %s AND queue = $2 RETURNING args ->> 'row'`,
		c.db.dialect.now, c.db.dialect.secondsAgo), c.Lease.Seconds(), c.Name)
	err := c.db.transact(ctx, nil, func(tx *sql.Tx) error {
		job := Job{Queue: c.Name}
		if err := each(ctx, tx, lapsed, []any{&job.Row}, func() error { jobs = append(jobs, job); return nil }); err != nil {
			return err
		}
		return c.db.enqueue(ctx, tx, jobs)
	})
	if err == nil && len(jobs) > 0 { // after a failure, the next round tries again
		c.db.log.Warn("jobs were taken over, as their leases had lapsed", "queue", c.Name, "jobs", len(jobs))
	}
}

// warningsOf leaves out River's account of its routine.
type warningsOf struct{ slog.Handler }

func (w warningsOf) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}
