package benchmark

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

type noop struct{}

func (noop) Kind() string { return "noop" }

// A bare is River with jobs that do nothing, on its native driver.
type bare[Tx any] struct {
	client  *river.Client[Tx]
	db      *database.DB
	batch   []river.InsertManyParams
	done    func()
	release func()
}

func bareRiver(batch int) func(context.Context, *site) (subject, error) {
	return func(ctx context.Context, s *site) (subject, error) {
		if s.URL == "" {
			return newBare(s.db, s.db.River(), batch, func() {})
		}
		pool, err := pgxpool.New(ctx, fmt.Sprint(s.URL, "&pool_max_conns=", s.Connections))
		if err != nil {
			return nil, err
		}
		return newBare(s.db, riverpgxv5.New(pool), batch, pool.Close)
	}
}

func newBare[Tx any](db *database.DB, driver riverdriver.Driver[Tx], batch int, release func()) (_ subject, err error) {
	b := &bare[Tx]{db: db, batch: slices.Repeat([]river.InsertManyParams{{Args: noop{}}}, batch), release: release}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noop]) error {
		b.done()
		return nil
	}))
	b.client, err = river.NewClient(driver, &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10 * concurrency}}, Logger: quiet,
		FetchCooldown: 5 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
	})
	return b, err
}

func (b *bare[Tx]) add(ctx context.Context) (int, error) {
	if len(b.batch) > 1 {
		return b.client.InsertManyFast(ctx, b.batch)
	}
	_, err := b.client.Insert(ctx, noop{}, nil)
	return 1, err
}

func (b *bare[Tx]) work(ctx context.Context, done func()) error {
	b.done = done
	if err := b.client.Start(ctx); err != nil {
		return err
	}
	<-b.client.Stopped()
	return nil
}

func (b *bare[Tx]) finished(ctx context.Context) (n int64, _ error) {
	_, err := b.db.One(ctx, database.SQL(`SELECT count(*) FROM river_job WHERE state = 'completed'`), &n)
	return n, err
}

func (b *bare[Tx]) close() { b.release() }
