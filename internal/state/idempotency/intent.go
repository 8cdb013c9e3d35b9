package idempotency

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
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
	// prepaid says that it has taken over from a request that was charged.
	repeatable, prepaid bool

	mu      sync.Mutex
	row     vault.Row[entry] // as last written
	beat    *time.Timer
	settled bool
}

// swap puts next, or nothing, in the place of the intent's own row. A caller's
// leaving does not cut it short, as that could leave a key held by nobody.
func (i *Intent) swap(next *entry) (standing vault.Row[entry], done bool, err error) {
	var row vault.Row[entry]
	if next != nil {
		row = i.keys.rows.Seal(i.name, *next, time.Now().Add(i.keys.Retention))
	}
	ctx := context.Background()
	err = retry.Persist(ctx, patience, func() error {
		standing, err = i.keys.rows.Swap(ctx, i.name, i.row, row)
		return err
	})
	if err == nil && i.mayReplace(standing) {
		i.row = standing
	}
	return standing, standing.Is(row), err
}

// mayReplace is true of any of the intent's own beats, even one that was
// reported as failed, and of no row at all, which was lost or has expired.
func (i *Intent) mayReplace(row vault.Row[entry]) bool {
	return !row.Exists() || row.Value.Holder == i.mine.Holder
}

// hold takes the key, or shows that the intent still has it.
func (i *Intent) hold() (vault.Row[entry], error) {
	i.mine.Beat = time.Now().Unix()
	standing, _, err := i.swap(&i.mine)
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
				_, _ = i.hold()
				i.beat.Reset(interval)
			}
		})
	}
}

// Prepaid reports whether an earlier request with the key was charged, whose outcome this one is to find.
func (i *Intent) Prepaid() bool { return i != nil && i.prepaid }

// NoteCharge spares a retry the same charge. If a crash loses the note, the retry is charged, which is safe.
func (i *Intent) NoteCharge() {
	if i != nil {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.mine.Charged = i.repeatable
	}
}

func (i *Intent) unknown() *entry { return &entry{Content: i.mine.Content, Charged: i.mine.Charged} }

// free is what a request without effect leaves: nothing, unless the key has been paid for.
func (i *Intent) free() *entry {
	if i.prepaid {
		return i.unknown()
	}
	return nil
}

// Complete stores the result for retries.
func (i *Intent) Complete(result Result) error {
	if i == nil {
		return nil
	}
	if result.Status == http.StatusTooManyRequests { // it says to try again
		return i.settle(i.free())
	}
	if i.repeatable && result.Status >= http.StatusInternalServerError {
		return i.settle(i.unknown())
	}
	if len(result.Body) > i.keys.MaxResult {
		result = Result{Status: result.Status, NotKept: true}
	}
	return i.settle(&entry{Content: i.mine.Content, Result: &result})
}

// Withdraw frees the key of a request that certainly had no effect.
func (i *Intent) Withdraw() {
	if i != nil {
		_ = i.settle(i.free())
	}
}

// Abandon marks the outcome as unknown.
func (i *Intent) Abandon() {
	if i != nil {
		_ = i.settle(i.unknown())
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

	standing, done, err := i.swap(outcome)
	// The row may say "unknown" because this process was slow. A result is better.
	improves := standing.Value == entry{Content: i.mine.Content} && outcome != nil && outcome.Result != nil
	if err == nil && !done && (i.mayReplace(standing) || improves) {
		i.row = standing
		_, done, err = i.swap(outcome)
	}
	if err == nil && !done {
		return errors.New("the key has passed to another request")
	}
	return err
}
