package fuzz

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"time"
)

var totalFlag = flag.Int("total", 0, "the least number of kills in TestManyKills; 0 is one short round under the race detector")

// roundKills keeps a round's evidence small, and a failure quick to repeat.
const roundKills = 50

// TestManyKills spends its time on kills: it has few clients, and short lives. Each round is a new site.
func TestManyKills(t *testing.T) {
	seed, total, command := cmp.Or(*seedFlag, rand.Uint64()), cmp.Or(*totalFlag, 6), buildCommand(t, *totalFlag == 0)
	t.Logf("-seed %d -total %d", seed, *totalFlag)
	stores := []struct {
		name  string
		start func(*testing.T) backing
	}{{"sentinel", onSentinel}, {"pebble", onPebble}, {"redis", onRedis}}

	var mu sync.Mutex
	var kills, failovers int64
	var sum tally
	before := processorTime()
	t.Cleanup(func() {
		t.Logf("in all: %d kills and %d failovers in %s of CPU time; %s", kills, failovers, (processorTime() - before).Round(time.Second), sum)
	})
	for round := range (total + roundKills - 1) / roundKills {
		store := stores[round%len(stores)]
		t.Run(fmt.Sprint(round, "-", store.name), func(t *testing.T) {
			t.Parallel()
			s := &storm{site: startSite(t, command, store.start(t)), weather: weather{
				kills: min(roundKills, total-round*roundKills), killsInTurn: 25, clients: 6, requests: 30, life: 100 * time.Millisecond, aimed: true,
			}}
			n := s.endure(seed + uint64(round))
			mu.Lock()
			defer mu.Unlock()
			kills, failovers = kills+s.killed.Load(), failovers+s.failovers.Load()
			sum.add(n)
		})
	}
}

// processorTime is that of this process, and of its children that have ended.
func processorTime() (spent time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage) // both are valid
		spent += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return spent
}
