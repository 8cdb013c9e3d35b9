// Package benchmark measures the dispatcher and the asset registry. docs/reviewers/performance.md has the method.
package benchmark

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// Options are the command's flags.
type Options struct {
	Database, Dir string
	Duration      time.Duration
	Runs, Waiting int
	JSON          bool
}

// Every subject gets so many callers, each of whom waits for a commit, and runs so many jobs at a time.
const callers, concurrency = 64, 200

// A subject is a queue on an empty database.
type subject interface {
	// add returns once so many jobs are durable.
	add(ctx context.Context) (jobs int, _ error)
	// work calls done for each job, until ctx ends.
	work(ctx context.Context, done func()) error
	// finished counts the jobs whose end is durable.
	finished(ctx context.Context) (int64, error)
	close()
}

// A Row is one line of the report.
type Row struct {
	Subject string `json:"subject"`
	// Waiting is 0 if jobs were added while others ran.
	Waiting   int     `json:"waiting"`
	PerSecond float64 `json:"per_second"`
	// Ratio is to the first row's rate, or among rows with Waiting to the first of those.
	Ratio float64 `json:"ratio"`

	open  func(context.Context, *site) (subject, error)
	rates []float64
}

// Run measures the rows in turn, and prints their medians.
func Run(ctx context.Context, o Options) error {
	if o.Runs < 1 || o.Waiting < 1 || o.Duration <= 0 {
		return console.Usagef("--runs, --waiting and --duration must be above 0")
	}
	rows := []*Row{
		{Subject: "bare River", open: bareRiver(1)}, {Subject: "dispatcher", open: openDispatcher}, {Subject: "bare River, 64 jobs to an insert", open: bareRiver(64)},
		{Subject: "dispatcher", Waiting: o.Waiting, open: openDispatcher}, {Subject: "dispatcher", Waiting: 10 * o.Waiting, open: openDispatcher},
	}
	for run := range o.Runs {
		fmt.Fprintf(os.Stderr, "run %d of %d\n", run+1, o.Runs)
		for _, row := range rows {
			rate, err := o.measure(ctx, row)
			if err != nil {
				return fmt.Errorf("%s: %w", row.Subject, err)
			}
			row.rates = append(row.rates, rate)
		}
	}
	table := console.NewTable("SUBJECT", "WAITING", "A SECOND", "µs EACH", "RATIO")
	for _, row := range rows {
		row.PerSecond = slices.Sorted(slices.Values(row.rates))[o.Runs/2]
		row.Ratio = row.PerSecond / rows[slices.IndexFunc(rows, func(first *Row) bool { return (first.Waiting == 0) == (row.Waiting == 0) })].PerSecond
		table.Row(row.Subject, row.Waiting, fmt.Sprintf("%.0f", row.PerSecond), fmt.Sprintf("%.0f", 1e6/row.PerSecond), fmt.Sprintf("%.2f", row.Ratio))
	}
	if o.JSON {
		return console.JSONLines(rows)
	}
	return table.Flush()
}

func (o Options) measure(ctx context.Context, row *Row) (rate float64, err error) {
	place, err := openSite(ctx, o)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, place.close()) }()
	s, err := row.open(ctx, place)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if _, err := fill(ctx, s, func(added int64) bool { return added < int64(row.Waiting) }); err != nil {
		return 0, err
	}

	ctx, stop := context.WithCancel(ctx)
	working, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, working.Wait())
	}()
	var done atomic.Int64
	began, goal := time.Now(), int64(o.Waiting)
	working.Go(func() error { return s.work(ctx, func() { done.Add(1) }) })
	if row.Waiting == 0 {
		if goal, err = fill(ctx, s, func(int64) bool { return time.Since(began) < o.Duration }); err != nil {
			return 0, err
		}
	}
	for retry.Sleep(ctx, 5*time.Millisecond) {
		if done.Load() < goal {
			continue
		} else if finished, err := s.finished(ctx); err != nil || finished >= goal {
			return float64(finished) / time.Since(began).Seconds(), err
		}
	}
	return 0, ctx.Err()
}

// fill has all the callers add jobs for as long as more says so.
func fill(ctx context.Context, s subject, more func(added int64) bool) (int64, error) {
	var added atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() error {
			for more(added.Load()) {
				jobs, err := s.add(ctx)
				if err != nil {
					return err
				}
				added.Add(int64(jobs))
			}
			return nil
		})
	}
	err := group.Wait()
	return added.Load(), err
}
