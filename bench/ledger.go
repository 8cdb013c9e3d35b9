package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// LedgerOptions choose what Ledger measures.
type LedgerOptions struct {
	// Stores are "pebble" and "redis". Redis is skipped if redis-server is not installed.
	Stores []string
	// Dir is on the disk to measure.
	Dir      string
	Duration time.Duration
	Runs     int
	// Tasks is the smaller number of writers, and Events the longer replay.
	Tasks, Events int
	// Progress, if not nil, gets a line for each measurement.
	Progress io.Writer
}

// scale is the step between the two sizes of each measurement.
const scale = 10

var storedEvent = notification(usualEventBytes).append(nil, 0, 0)

// Ledger measures appends against the bare store's, and replay. Each
// measurement starts with an empty store.
func Ledger(ctx context.Context, options LedgerOptions) (*Report, error) {
	if options.Duration <= 0 || options.Runs < 1 || options.Tasks < 1 || options.Events < scale {
		return nil, fmt.Errorf("the duration, runs and tasks must be positive, and the events at least %d", scale)
	}
	report := &ledgerReport{Machine: describeMachine(), Runs: options.Runs, Seconds: options.Duration.Seconds(), EventBytes: len(storedEvent)}
	for _, name := range options.Stores {
		start, err := findStore(name)
		if err != nil {
			report.Skipped = append(report.Skipped, err.Error())
			continue
		}
		b := &ledgerBench{options, name, start}
		appends, err := b.appends(ctx)
		if err != nil {
			return nil, err
		}
		replays, err := b.replays(ctx)
		if err != nil {
			return nil, err
		}
		report.Appends, report.Replays = append(report.Appends, appends...), append(report.Replays, replays...)
	}
	return render(report, nil)
}

// A ledgerBench measures one kind of store.
type ledgerBench struct {
	LedgerOptions
	name  string
	start startStore
}

// onEmptyStore runs one measurement.
func (b *ledgerBench) onEmptyStore(ctx context.Context, what string, measure func(*site) error) error {
	tell(b.Progress, "%s: %s", b.name, what)
	dir, err := os.MkdirTemp(b.Dir, "qifeng-bench-")
	if err != nil {
		return err
	}
	s, err := b.start(ctx, dir)
	if err == nil {
		err = errors.Join(measure(s), s.close())
	}
	if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
		return fmt.Errorf("%s: %s: %w", b.name, what, err)
	}
	return nil
}

// appends lets all four measurements take turns, so that the machine's drift hits them alike.
func (b *ledgerBench) appends(ctx context.Context) ([]appendResult, error) {
	results := []appendResult{
		{Path: barePath, Tasks: b.Tasks}, {Path: ledgerPath, Tasks: b.Tasks},
		{Path: barePath, Tasks: scale * b.Tasks}, {Path: ledgerPath, Tasks: scale * b.Tasks},
	}
	rates, costs := make([][]float64, len(results)), make([][]float64, len(results))
	for range b.Runs {
		for i, r := range results {
			err := b.onEmptyStore(ctx, fmt.Sprintf("%s appends of %d tasks", r.Path, r.Tasks), func(s *site) error {
				open := s.openBare
				if r.Path == ledgerPath {
					open = s.openWriters
				}
				writerOf, err := open()
				if err != nil {
					return err
				}
				rate, cost, err := b.saturate(ctx, s, r.Tasks, writerOf)
				rates[i], costs[i] = append(rates[i], rate), append(costs[i], cost)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	for i := range results {
		r := &results[i]
		if r.Store, r.EventsPerSecond, r.CPUPerEvent = b.name, median(rates[i]), median(costs[i]); r.Path == ledgerPath {
			r.RateOverBare = r.EventsPerSecond / results[i-1].EventsPerSecond
		}
	}
	return results, nil
}

// A writerOf returns a task's way to make one more event durable.
type writerOf func(ctx context.Context, task tasklog.Task) (write func() error, err error)

// taskOf has an ID as long as a UUID.
func taskOf(n int) tasklog.Task { return tasklog.Task{Route: "/a2a/", ID: fmt.Sprintf("%036d", n)} }

// saturate has each task write its next event as soon as the last is durable.
// It returns events a second, and microseconds of CPU for each.
func (b *ledgerBench) saturate(ctx context.Context, s *site, tasks int, writerOf writerOf) (rate, cost float64, err error) {
	var ready, events atomic.Int64
	var done atomic.Bool
	allReady := make(chan struct{})
	writers, running := errgroup.WithContext(ctx)
	defer func() {
		done.Store(true)
		err = cmp.Or(writers.Wait(), err)
	}()
	for n := range tasks {
		writers.Go(func() error {
			write, err := writerOf(ctx, taskOf(n))
			if ready.Add(1) == int64(tasks) {
				close(allReady)
			}
			for <-allReady; err == nil && !done.Load(); events.Add(1) {
				err = write()
			}
			return err
		})
	}
	<-allReady
	_ = sleep(running, min(warmUp, b.Duration)) // the next sleep reports a failure
	before, beforeErr := s.cpu()
	first, start := events.Load(), time.Now()
	sleepErr := sleep(running, b.Duration)
	after, afterErr := s.cpu()
	count, elapsed := float64(events.Load()-first), time.Since(start)
	if err := cmp.Or(sleepErr, beforeErr, afterErr); err != nil {
		return 0, 0, err
	}
	if count == 0 {
		return 0, 0, errors.New("no write ended during the measurement")
	}
	return count / elapsed.Seconds(), float64(after-before) / float64(time.Microsecond) / count, nil
}

// openBook has the default settings, but no quotas that a fast store could meet.
func (s *site) openBook() (*tasklog.Book, error) {
	store, err := s.openLedger()
	if err != nil {
		return nil, err
	}
	s.disconnect = store.Close
	book := (&live.Gateway{Gateway: &config.Gateway{Ledger: config.Ledger{LedgerSettings: config.DefaultLedger}}, Vault: vault.New(vault.Key{})}).Book(store)
	book.MaxEvents, book.MaxBytes = 1<<53, 1<<53
	return book, nil
}

func (s *site) openWriters() (writerOf, error) {
	book, err := s.openBook()
	return func(ctx context.Context, task tasklog.Task) (func() error, error) {
		w, err := book.Acquire(ctx, task)
		return func() error { return record(ctx, w, 1) }, err
	}, err
}

// record commits so many events together.
func record(ctx context.Context, w *tasklog.Writer, events int) error {
	for range events {
		if err := w.Add(&tasklog.Event{Event: sse.Event{Data: storedEvent}}); err != nil {
			return err
		}
	}
	return w.Commit(ctx)
}
