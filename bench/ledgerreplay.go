package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// heapSamples are spread evenly over a replay.
const heapSamples = 50

func (b *ledgerBench) replays(ctx context.Context) (results []replayResult, err error) {
	for _, events := range []int{b.Events / scale, b.Events} {
		var rates, heaps []float64
		for range b.Runs {
			err := b.onEmptyStore(ctx, fmt.Sprintf("replay of %d events", events), func(s *site) error {
				rate, heap, err := measureReplay(ctx, s, events)
				rates, heaps = append(rates, rate), append(heaps, heap)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		results = append(results, replayResult{Store: b.name, Events: events, EventsPerSecond: median(rates), Heap: median(heaps)})
	}
	return results, nil
}

// measureReplay returns events a second, and the most KiB that the reopened
// store and its reader have on the heap. It reads twice, since looking at the heap takes time.
func measureReplay(ctx context.Context, s *site, events int) (rate, heap float64, err error) {
	book, err := s.openBook()
	if err != nil {
		return 0, 0, err
	}
	w, err := book.Acquire(ctx, taskOf(0))
	for left := events; err == nil && left > 0; left -= ledger.MaxEntries {
		err = record(ctx, w, min(left, ledger.MaxEntries))
	}
	if err := cmp.Or(err, s.disconnect()); err != nil {
		return 0, 0, err
	}

	s.disconnect = nil // or it would keep the closed store on the heap
	before := liveHeap()
	if book, err = s.openBook(); err != nil {
		return 0, 0, err
	}
	peak := before
	err = replay(ctx, book, events, func(n int) {
		if n%max(1, events/heapSamples) == 0 {
			peak = max(peak, liveHeap())
		}
	})
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	err = replay(ctx, book, events, func(int) {})
	return float64(events) / time.Since(start).Seconds(), float64(peak-before) / 1024, err
}

// replay checks every event, and calls at with each one's number while it is in hand.
func replay(ctx context.Context, book *tasklog.Book, events int, at func(n int)) error {
	n := 0
	_, err := book.Walk(ctx, taskOf(0), func(e *tasklog.Event) error {
		n++
		if at(n); e.Cursor.Seq != uint64(n) || !bytes.Equal(e.Data, storedEvent) {
			return errWrongEvent
		}
		return ctx.Err()
	})
	if err == nil && n != events {
		return errWrongEvent
	}
	return err
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
