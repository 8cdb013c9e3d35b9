package idempotency

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/vault"
)

// An Intent is the right to forward a request. The first of Complete, Withdraw
// and Abandon settles it. The nil Intent is that of a request without a key.
//
// If settling fails, the outcome is unknown, which is safe. So only Complete
// says so.
type Intent struct {
	keys *Keys
	name string
	mine entry

	mu      sync.Mutex
	row     vault.Row[entry] // as last written
	beat    *time.Timer
	settled bool
}

// swap puts next, or nothing, in the place of the intent's own row.
func (i *Intent) swap(ctx context.Context, next *entry) (standing vault.Row[entry], err error) {
	var row vault.Row[entry]
	if next != nil {
		row = i.keys.rows.Seal(i.name, *next, time.Now().Add(i.keys.Retention))
	}
	err = retry.Persist(ctx, patience, func() error {
		standing, err = i.keys.rows.Swap(ctx, i.name, i.row, row)
		return err
	})
	if err == nil && standing.Value.Holder == i.mine.Holder {
		i.row = standing
	}
	return standing, err
}

// startBeating rewrites the row now and then, to show other processes that this one lives.
func (i *Intent) startBeating() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if interval := i.keys.Lease / 3; interval > 0 {
		i.beat = time.AfterFunc(interval, func() {
			i.mu.Lock()
			defer i.mu.Unlock()
			if !i.settled {
				_, _ = i.swap(context.Background(), &i.mine)
				i.beat.Reset(interval)
			}
		})
	}
}

// Complete stores the result for retries.
func (i *Intent) Complete(result Result) error {
	if i == nil {
		return nil
	}
	if result.Status == http.StatusTooManyRequests { // it says to try again
		return i.settle(nil)
	}
	if len(result.Body) > i.keys.MaxResult {
		result = Result{Status: result.Status, NotKept: true}
	}
	return i.settle(&entry{Content: i.mine.Content, Result: &result})
}

// Withdraw frees the key of a request that certainly had no effect.
func (i *Intent) Withdraw() {
	if i != nil {
		_ = i.settle(nil)
	}
}

// Fail settles the intent of a request that got no answer.
func (i *Intent) Fail(unsent bool) {
	if unsent {
		i.Withdraw()
	}
	i.Abandon()
}

// Abandon marks the outcome as unknown.
func (i *Intent) Abandon() {
	if i != nil {
		_ = i.settle(&entry{Content: i.mine.Content})
	}
}

func (i *Intent) settle(outcome *entry) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.settled {
		return nil
	}
	if i.settled = true; i.beat != nil {
		i.beat.Stop()
	}
	defer i.keys.held.Delete(i.mine.Holder)

	standing, err := i.swap(context.Background(), outcome)
	// The row may be a beat that was reported as failed, or say "unknown" because
	// this process was slow. A result is better than either.
	givenUp := standing.Exists() && standing.Value == entry{Content: i.mine.Content}
	if err == nil && (standing.Value.Holder == i.mine.Holder || givenUp && outcome != nil && outcome.Result != nil) {
		i.row = standing
		_, err = i.swap(context.Background(), outcome)
	}
	return err
}
