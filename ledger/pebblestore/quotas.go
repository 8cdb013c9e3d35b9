package pebblestore

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// quotas are in memory alone: what they count ends with the one gateway.
type quotas struct {
	mu      sync.Mutex
	buckets map[string]level
	places  map[string]map[string]holding // by name and holder
}

type level struct {
	tokens   float64
	at, full time.Time
}

type holding struct {
	count  int
	serial uint64
	ends   time.Time
}

// Draw implements ledger.Quotas.
func (s *store) Draw(_ context.Context, name string, bucket ledger.Bucket, want int) (got int, wait time.Duration, err error) {
	q := &s.quotas
	q.mu.Lock()
	defer q.mu.Unlock()
	now, size := time.Now(), float64(bucket.Size)
	timeFor := func(tokens float64) time.Duration {
		return time.Duration(math.Ceil(tokens / bucket.Rate * float64(time.Second)))
	}
	tokens := size
	if last := q.buckets[name]; now.Before(last.full) {
		tokens = min(size, last.tokens+now.Sub(last.at).Seconds()*bucket.Rate)
	}
	got = min(want, int(tokens))
	if tokens -= float64(got); got < want {
		wait = timeFor(1 - tokens)
	}
	q.buckets[name] = level{tokens, now, now.Add(timeFor(size - tokens))}
	return got, wait, nil
}

// Occupy implements ledger.Quotas.
func (s *store) Occupy(_ context.Context, name string, claim ledger.Claim) (int, error) {
	q := &s.quotas
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.places[name] == nil {
		q.places[name] = map[string]holding{}
	}
	now, taken := time.Now(), claim.Keep
	for holder, h := range q.places[name] {
		switch {
		case !now.Before(h.ends):
		case holder != claim.Holder:
			taken += h.count
		case h.serial >= claim.Serial:
			return 0, nil
		}
	}
	got := max(0, min(claim.More, claim.Limit-taken))
	q.places[name][claim.Holder] = holding{claim.Keep + got, claim.Serial, now.Add(claim.Lease)}
	return got, nil
}

// sweep forgets full buckets and ended leases.
func (q *quotas) sweep(now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.buckets, func(_ string, l level) bool { return now.After(l.full) })
	maps.DeleteFunc(q.places, func(_ string, holders map[string]holding) bool {
		maps.DeleteFunc(holders, func(_ string, h holding) bool { return now.After(h.ends) })
		return len(holders) == 0
	})
}
