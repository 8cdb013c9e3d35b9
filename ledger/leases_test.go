package ledger_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var leaseRules = rules{
	"one of many writers gets the lease":          oneWriterAcquires,
	"a lease lasts as long as it is renewed":      timed(leaseIsRenewed),
	"a writer that wakes too late writes nothing": timed(pausedWriterIsFenced),
	"the state on release says what is an orphan": timed(releaseMakesOrphans),
}

const moment = 50 * time.Millisecond

func orphans(t *testing.T, logs ledger.Logs) []string {
	return slices.Sorted(slices.Values(testkit.Must(logs.Orphans(t.Context()))))
}

func oneWriterAcquires(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var acquired, held atomic.Int64
	var writers sync.WaitGroup
	for i := range 80 {
		writers.Go(func() {
			if _, err := tryAcquire(t, s, fmt.Sprint(i/8), time.Hour); err == nil {
				acquired.Add(1)
			} else if errors.Is(err, ledger.ErrHeld) {
				held.Add(1)
			}
		})
	}
	if writers.Wait(); acquired.Load() != 10 || held.Load() != 70 {
		t.Errorf("10 logs got %d writers, and refused %d", acquired.Load(), held.Load())
	}
}

func leaseIsRenewed(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	w := testkit.Must(tryAcquire(t, s, "a", moment))
	is(t, s.Renew(t.Context(), "a", w.epoch, time.Hour), nil)
	is(t, s.Renew(t.Context(), "a", ledger.Epoch{1}, 0), ledger.ErrFenced)
	time.Sleep(2 * moment)
	_, err := tryAcquire(t, s, "a", time.Hour)
	is(t, err, ledger.ErrHeld)
	listed(t)(s.Orphans(t.Context()))

	w.add(1)
	if head, err := s.Acquire(t.Context(), "a", w.epoch, time.Hour, later(time.Minute)); err != nil || head != w.head {
		t.Errorf("a repeated Acquire gave %+v and %v", head, err)
	}
}

func pausedWriterIsFenced(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	paused := testkit.Must(tryAcquire(t, s, "a", moment))
	testkit.Eventually(t, "the lease runs out", func() bool { return len(orphans(t, s)) == 1 })
	latest := paused.add(2) // nobody has taken over yet

	w := paused.succeed(s)
	paused.expectFenced() // though the log ends where it left it
	is(t, s.Append(t.Context(), latest), ledger.ErrFenced)
	w.release(1, ledger.Waiting, 0)
	paused.expectFenced()
	w.check(10)
	listed(t)(s.Orphans(t.Context()))
}

func releaseMakesOrphans(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var writers []*writer
	for name, c := range map[string]struct {
		state ledger.State
		pause time.Duration
	}{
		"recording": {ledger.Recording, 0}, "stalled": {ledger.Stalled, moment},
		"recording later": {ledger.Recording, time.Hour}, "stalled later": {ledger.Stalled, time.Hour},
		"waiting": {ledger.Waiting, 0}, "finished": {ledger.Finished, 0}, "lost": {ledger.Lost, 0}, "full": {ledger.Full, 0},
	} {
		w := testkit.Must(tryAcquire(t, s, name, moment))
		w.release(1, c.state, c.pause)
		writers = append(writers, w)
	}
	time.Sleep(2 * moment)
	listed(t, "recording", "stalled")(orphans(t, s), nil)
	for _, w := range writers {
		w.succeed(s)
	}
	listed(t)(s.Orphans(t.Context()))
}
