package limits

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// renewalsAtOnce leaves room at the store for requests.
const renewalsAtOnce = 64

// Run renews the leases until ctx ends. It then waits until the store has heard
// of each release so far, so end it after the streams and tasks, and before the store.
func (l *Limiter) Run(ctx context.Context) {
	failing := false
	for ticks := time.Tick(l.lease / 3); retry.Await(ctx, ticks); {
		l.forgetIdle()
		err := l.report(l.pick(func(a *account) bool { return a.what != Requests && a.have > 0 }))
		if err != nil && !failing {
			l.log.Warn("open streams and tasks could not be reported, so other gateways may not count them", "error", err)
		}
		failing = err != nil
	}
	_ = l.report(l.pick(func(a *account) bool { return a.settling })) // failing that, the leases end
}

func (l *Limiter) forgetIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, a := range l.accounts {
		if !a.used && !a.settling && (a.what == Requests || a.have == 0) {
			delete(l.accounts, id)
		}
		a.used = false
	}
}

func (l *Limiter) pick(wanted func(*account) bool) (picked []*account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.accounts {
		if wanted(a) {
			picked = append(picked, a)
		}
	}
	return picked
}

// report has a round for each account. It gives up when the store answers none of a batch.
func (l *Limiter) report(accounts []*account) (err error) {
	for batch := range slices.Chunk(accounts, renewalsAtOnce) {
		rounds := make([]*round, len(batch))
		l.mu.Lock()
		for i, a := range batch {
			rounds[i] = l.schedule(a)
		}
		l.mu.Unlock()
		failed := 0
		for _, r := range rounds {
			<-r.done
			if _, refused := errors.AsType[*Exceeded](r.err); r.err != nil && !refused {
				err = r.err
				failed++
			}
		}
		if failed == len(batch) {
			break
		}
	}
	return err
}
