//go:build !race && !purego

package envelope

import "testing"

// The race detector makes a sync.Pool drop things at random, and GCM in pure Go allocates.
func TestABurstAllocatesNothing(t *testing.T) {
	for _, l := range []load{{1, 150, 300, "x", false}, {1, 150, 300, "华", true}, {3, 40, 300, "x", false}, {20, 1, 300, "x", true}} {
		if writing, reading := testing.AllocsPerRun(50, l.writing(t)), testing.AllocsPerRun(50, l.reading(t)); writing+reading > 0 {
			t.Errorf("%s: %v allocations to write, %v to read", l, writing, reading)
		}
	}
}
