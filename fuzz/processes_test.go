package fuzz

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"testing"
)

var (
	seedFlag  = flag.Uint64("seed", 0, "chooses the faults and the clients' work; 0 draws one")
	killsFlag = flag.Int("kills", 6, "the least number of times that gateways get kill -9, on each store")
)

func TestProcessesUnderFaults(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d -kills %d", seed, *killsFlag)
	command := buildCommand(t, true)

	for name, start := range map[string]func(*testing.T) backing{"redis": onRedis, "pebble": onPebble} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &storm{site: startSite(t, command, start(t)), weather: weather{kills: *killsFlag, killsInTurn: 3, clients: 20, requests: 150, life: 3 * lease}}
			s.endure(seed)
		})
	}
}
