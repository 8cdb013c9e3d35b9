package memory_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

func fill(h *memory.Hold) (taken int) {
	for h.Try(1) == nil {
		taken++
	}
	return taken
}

func TestTheAppThatHoldsMostIsRefusedFirst(t *testing.T) {
	b := memory.NewBudget(1600, time.Minute)
	hog, other := b.Open("hog"), b.Open("other")
	if first, second := fill(hog), fill(other); first != 1200 || second != 300 {
		t.Fatalf("they got %d and %d", first, second)
	}
	if hog.Give(100); b.Open("hog").Try(1) == nil || other.Try(1) != nil {
		t.Error("the room that came free did not go to the smaller app")
	}
}

func TestWorkUnderWayWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := memory.NewBudget(1600, time.Minute)
		full, late, began := b.Open("a"), b.Open("a"), time.Now()
		fill(full)
		if err := late.Take(t.Context(), 200); err != nil || time.Since(began) > 0 {
			t.Fatalf("what new work leaves gave %v", err)
		}
		if err := late.Take(t.Context(), 1); !errors.Is(err, memory.ErrFull) || time.Since(began) != time.Minute {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, leave)
		if err := late.Take(ctx, 1); !errors.Is(err, context.Canceled) {
			t.Fatalf("a caller that left got %v", err)
		}
		time.AfterFunc(time.Second, full.Release)
		if err := late.Take(t.Context(), 1000); err != nil || b.Held()["a"] != 1200 {
			t.Fatalf("got %v, and holds %v", err, b.Held())
		}
	})
}

func TestWaitingThatCouldNotHelpIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := memory.NewBudget(1600, time.Minute), time.Now()
		if err := b.Open("a").Take(t.Context(), 1401); !errors.Is(err, memory.ErrFull) {
			t.Errorf("more than there is gave %v", err)
		}
		first, second := b.Open("a"), b.Open("a")
		if err := errors.Join(first.Take(t.Context(), 700), second.Take(t.Context(), 700)); err != nil {
			t.Fatal(err)
		}
		got := make(chan error)
		go func() { got <- first.Take(t.Context(), 100) }()
		synctest.Wait()
		if err := second.Take(t.Context(), 100); !errors.Is(err, memory.ErrFull) {
			t.Errorf("two that would wait for each other gave %v", err)
		}
		if second.Release(); <-got != nil || time.Since(began) > 0 {
			t.Errorf("the first was not served, or only after %v", time.Since(began))
		}
	})
}

func TestABodyIsChargedBeyondWhatWasPaid(t *testing.T) {
	h := memory.NewBudget(400, time.Minute).Open("a")
	for _, c := range []struct {
		size int
		want error
	}{{1000, nil}, {1100, nil}, {1001, memory.ErrFull}} {
		if _, err := io.ReadAll(memory.Metered(strings.NewReader(strings.Repeat("x", c.size)), 1000, h.Try)); !errors.Is(err, c.want) {
			t.Errorf("%d bytes gave %v", c.size, err)
		}
	}
}

func TestTheLimitHoldsAndAllComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 10000
		b := memory.NewBudget(limit, time.Second)
		var workers sync.WaitGroup
		for seed := range uint64(40) {
			workers.Go(func() {
				for random, n := rand.New(rand.NewPCG(seed, 0)), 0; n < 50; n++ {
					h := b.Open(string(rune('a' + random.IntN(3))))
					time.AfterFunc(time.Duration(random.IntN(500))*time.Millisecond, h.Release) // which may find it waiting
					buffer := memory.Buffer{Hold: h}
					_ = h.Try(random.IntN(500))
					_ = buffer.Resize(t.Context(), random.IntN(3000))
					_ = h.Cover(random.IntN(2000))
					time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
					buffer.Shrink(random.IntN(100))
					if held := b.Held(); held["a"]+held["b"]+held["c"] > limit || min(held["a"], held["b"], held["c"]) < 0 {
						t.Errorf("seed %d: they hold %v", seed, held)
					}
				}
			})
		}
		workers.Wait()
		time.Sleep(time.Second)
		if held, room := b.Held(), fill(b.Open("new")); held["a"]|held["b"]|held["c"] != 0 || room != limit*3/4 {
			t.Errorf("at the end they hold %v, and there is room for %d", held, room)
		}
	})
}
