package limits

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// stockShare is how much of a limit the gateways together draw ahead, so that most requests need no call to the store.
const stockShare = 0.02

func (l *Limiter) spend(ctx context.Context, scope Scope) error {
	l.mu.Lock()
	a := l.account(Requests, scope)
	if a.have > 0 {
		a.have--
		l.mu.Unlock()
		return nil
	}
	if wait := time.Until(a.dryUntil); wait > 0 {
		l.mu.Unlock()
		return &Exceeded{Requests, wait}
	}
	t := l.ask(a)
	l.mu.Unlock()
	return t.await(ctx, func() {})
}

// draw serves a round from the stock, and if that falls short, from the store. It needs l.mu.
func (l *Limiter) draw(a *account, r *round) {
	r.granted = min(a.have, r.asked)
	a.have -= r.granted
	missing := r.asked - r.granted
	if missing == 0 {
		return
	}
	bucket := ledger.Bucket{Rate: a.limits.Rate, Size: max(1, a.limits.Burst)}
	ahead := int(stockShare * min(bucket.Rate, float64(bucket.Size)) / float64(max(1, l.gateways)))
	var got int
	var wait time.Duration
	if l.unlocked(func(ctx context.Context) { got, wait, r.err = l.store.Draw(ctx, a.name, bucket, missing+ahead) }); r.err != nil {
		return
	}
	r.granted, r.err = r.granted+min(got, missing), &Exceeded{Requests, wait}
	a.have, a.dryUntil = max(0, got-missing), time.Now().Add(wait)
}
