// Package dispatch is an A2A server whose tasks outlive any crash, and are done by the bank's workers.
// What may happen to a task is in rules.go. docs/operators/dispatch.md is the guide.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// A Dispatcher is one process of any number on a database.
type Dispatcher struct {
	store
	log *slog.Logger
	// Withdrawn, if set, says whether a consent has been, which the gateways learn only a moment later.
	Withdrawn func(ctx context.Context, consent string) (bool, error)

	current atomic.Pointer[snapshot]
	census  atomic.Pointer[census]
}

// A snapshot is the dispatcher under one config.
type snapshot struct {
	*config.Dispatch
	agents    http.Handler
	workers   map[string]*endpoint // by operation
	authority *authority
	sealing   *backends.Sealing // nil unless an operation has documents
	signing   config.Signing
}

// New returns a Dispatcher that needs Configure before it serves or runs.
func New(db *database.DB, log *slog.Logger) *Dispatcher {
	return &Dispatcher{store: newStore(db), log: log}
}

// Configure readies a config. It returns what puts that in force, and what to call if that is not to be. Steps under way keep the one before.
func (d *Dispatcher) Configure(cfg *config.Gateway) (apply, abandon func(), err error) {
	settings, seals := cfg.Services.Dispatch, false
	s := &snapshot{Dispatch: settings, signing: cfg.Signing, workers: map[string]*endpoint{}, authority: newAuthority(settings.Authority)}
	for name, op := range settings.Operations {
		s.workers[name] = &endpoint{op, vouch.Transport(op.TLS, settings.Concurrency), upstreamctx.NewSigner(cfg.Voucher(op.Worker.Host))}
		seals = seals || op.Documents.Deliver != ""
	}
	if s.agents, err = d.agents(settings, cfg); err != nil {
		return nil, nil, err
	}
	if before := d.current.Load(); seals && before != nil && before.sealing != nil && reflect.DeepEqual(before.signing, cfg.Signing) {
		s.sealing = before.sealing
		return func() { d.current.Store(s) }, func() {}, nil
	} else if seals {
		s.sealing, err = backends.OpenSealing(cfg.Signing, nil, d.log)
	}
	return func() { d.current.Swap(s).close() }, s.close, err
}

func (s *snapshot) close() {
	if s != nil && s.sealing != nil {
		s.sealing.Close()
	}
}

// Close must follow Run.
func (d *Dispatcher) Close() { d.current.Load().close() }

func (d *Dispatcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.current.Load().agents.ServeHTTP(w, r)
}

// Run works on tasks until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	defer stop()
	// Each of these is done again in time, and the host reports a database that is down.
	upkeep.Go(func() { retry.Every(ctx, newsInterval, func() { _ = d.news.poll(ctx, d.db) }) })
	upkeep.Go(func() { retry.Every(ctx, 10*time.Minute, func() { _, _ = d.purge(ctx), d.purgeDocuments(ctx) }) })
	s := d.current.Load()
	return d.db.Work(ctx, database.Queue{Name: queue, Concurrency: s.Concurrency, Lease: s.Lease, Work: d.work})
}

// purge deletes the tasks that ended long ago, and cancels those whose callers the gateway is about to forget.
func (d *Dispatcher) purge(ctx context.Context) error {
	s := d.current.Load()
	horizon := time.Now().Add(-s.Retention)
	if err := d.db.Purge(ctx, "tasks", database.SQL(`phase = $1 AND updated < $2`, Ended, horizon.UnixMilli())); err != nil {
		return err
	}
	for {
		t, err := d.find(ctx, database.SQL(`phase = $1 AND updated < $2 LIMIT 1`, Waiting, horizon.Add(s.Retention/10).UnixMilli()))
		if errors.Is(err, a2a.ErrTaskNotFound) {
			return nil
		} else if err == nil {
			_, err = d.change(ctx, t, func(t *task) error {
				if t.Phase != Waiting {
					return errUnchanged
				}
				t.cancel("its caller never answered", cmp.Or(s.Operations[t.Operation], new(config.Operation)))
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
}

// A census is of all the database's tasks.
type census struct {
	queued, waiting, manual float64
	// stalest is when the queued task that has been still for longest last moved, or 0.
	stalest int64
}

// Count takes the census that Gauges gives. It needs no config, so a gateway can do it for dispatchers elsewhere.
func (d *Dispatcher) Count(ctx context.Context) error {
	var c census
	_, err := d.db.One(ctx, database.SQL(`SELECT (SELECT count(*) FROM tasks WHERE phase = $1), (SELECT count(*) FROM tasks WHERE phase = $2),
		(SELECT count(*) FROM tasks WHERE phase = $3), (SELECT coalesce(min(updated), 0) FROM tasks WHERE phase = $1)`, Queued, Waiting, Manual),
		&c.queued, &c.waiting, &c.manual, &c.stalest)
	if err == nil {
		d.census.Store(&c)
	}
	return err
}

// Gauges returns the latest counts, once there are any.
func (d *Dispatcher) Gauges() []live.Gauge {
	c := d.census.Load()
	if c == nil {
		return nil
	}
	var still time.Duration
	if c.stalest > 0 {
		still = max(0, time.Since(time.UnixMilli(c.stalest)))
	}
	return []live.Gauge{
		{Name: "qifeng_dispatch_manual_tasks", Help: "Tasks in the manual queue.", Value: c.manual, Urgent: c.manual > 0},
		{Name: "qifeng_dispatch_queued_tasks", Help: "Tasks that a worker has, or that wait for one.", Value: c.queued},
		{Name: "qifeng_dispatch_waiting_tasks", Help: "Tasks that wait for their caller's input.", Value: c.waiting},
		{Name: "qifeng_dispatch_stalest_seconds", Help: "Seconds for which a queued task has shown no progress, at most.", Value: still.Truncate(time.Second).Seconds()},
	}
}
