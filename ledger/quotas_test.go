package ledger_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var quotaRules = rules{
	"a bucket gives what it has and tells the wait": bucketsRunDry,
	"a bucket refills at its rate":                  bucketsRefill,
	"holders share a limit":                         placesAreShared,
	"places are free when their lease ends":         timed(placesExpire),
	"concurrent calls get no more than there is":    quotasAreAtomic,
}

// slowBucket gains a token in 1000 s.
func slowBucket(size int) ledger.Bucket { return ledger.Bucket{Rate: 0.001, Size: size} }

func bucketsRunDry(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	for _, name := range oddNames {
		for _, step := range []struct{ size, want, got int }{{9, 1, 1}, {5, 2, 2}, {5, 4, 3}, {9, 1, 0}} {
			got, wait, err := s.Draw(t.Context(), name, slowBucket(step.size), step.want)
			if short := got < step.want; err != nil || got != step.got || short != (wait > 900*time.Second) || wait > 1000*time.Second {
				t.Fatalf("%q, %+v: got %d, %s and %v", name, step, got, wait, err)
			}
		}
	}
}

func bucketsRefill(t *testing.T, b backend) {
	s, start, total := b.mustOpen(t, true), time.Now(), 0
	testkit.Eventually(t, "the bucket has refilled twice", func() bool {
		got, _, err := s.Draw(t.Context(), "a", ledger.Bucket{Rate: 100, Size: 5}, 9)
		if total += got; err != nil || got > 5 || float64(total) > 5+100*time.Since(start).Seconds() {
			t.Fatalf("got %d, %d in all, and %v after %s", got, total, err, time.Since(start))
		}
		return total >= 15
	})
}

func placesAreShared(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	for _, step := range []struct {
		why, holder     string
		serial          uint64
		keep, more, got int
	}{
		{"there is room", "a", 1, 0, 3, 3},
		{"only the rest is granted", "b", 1, 0, 3, 2},
		{"a holder's own count is replaced, not added to", "a", 3, 2, 2, 1},
		{"a late claim gets nothing", "a", 2, 0, 1, 0},
		{"and frees nothing", "b", 2, 2, 1, 0},
		{"places are kept past the limit", "b", 3, 7, 0, 0},
		{"and then count", "a", 4, 0, 1, 0},
		{"a release", "b", 4, 1, 0, 0},
		{"makes room", "a", 5, 0, 9, 4},
	} {
		claim := ledger.Claim{Holder: step.holder, Serial: step.serial, Keep: step.keep, More: step.more, Limit: 5, Lease: time.Hour}
		if got, err := s.Occupy(t.Context(), "a", claim); err != nil || got != step.got {
			t.Fatalf("%s: got %d and %v, want %d", step.why, got, err, step.got)
		}
	}
}

func placesExpire(t *testing.T, b backend) {
	const lease = 200 * time.Millisecond
	s, start := b.mustOpen(t, true), time.Now()
	testkit.Must(s.Occupy(t.Context(), "a", ledger.Claim{Holder: "alive", Serial: 1, Keep: 1, Lease: time.Hour}))
	testkit.Must(s.Occupy(t.Context(), "a", ledger.Claim{Holder: "dead", Serial: 1, Keep: 2, Lease: lease}))
	claim, got := ledger.Claim{Holder: "new", More: 3, Limit: 3, Lease: time.Millisecond}, 0
	testkit.Eventually(t, "there is room", func() bool {
		claim.Serial++
		got = testkit.Must(s.Occupy(t.Context(), "a", claim))
		return got > 0
	})
	if got != 2 || time.Since(start) < lease-time.Millisecond {
		t.Fatalf("got %d places after %s", got, time.Since(start))
	}
	time.Sleep(10 * time.Millisecond) // the shortest lease does not take the others with it
	if claim.Serial++; testkit.Must(s.Occupy(t.Context(), "a", claim)) != 2 {
		t.Fatal("the live holder's place was lost")
	}
}

func quotasAreAtomic(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var tokens, places atomic.Int64
	var callers sync.WaitGroup
	for _, holder := range oddNames {
		callers.Go(func() {
			got, _, _ := s.Draw(t.Context(), "a", slowBucket(20), 3)
			tokens.Add(int64(got))
			places.Add(int64(testkit.Must(s.Occupy(t.Context(), "a", ledger.Claim{Holder: holder, Serial: 1, More: 3, Limit: 20, Lease: time.Hour}))))
		})
	}
	if callers.Wait(); tokens.Load() != 20 || places.Load() != 20 {
		t.Fatalf("%d tokens and %d places were given, of 20 each", tokens.Load(), places.Load())
	}
}
