//go:build !race

package envelope

import "testing"

// The race detector makes a sync.Pool drop things at random.
func TestABurstAllocatesNothing(t *testing.T) {
	for _, l := range loads[:4] {
		if writing, reading := testing.AllocsPerRun(5, l.writing()), testing.AllocsPerRun(5, l.reading()); writing+reading > 0 {
			t.Errorf("%s: %v allocations to write, %v to read", l, writing, reading)
		}
	}
}
