package guard

import (
	"maps"
	"sync"
)

// A tally counts what each rule has kept from the receiver.
type tally struct {
	mu     sync.Mutex
	byRule map[string]int
}

// Changes returns, by rule, how many numbers and members have been masked or removed, and how many
// events or answers kept back. It is nil if there were none, or if g is. Any goroutine may call it.
func (g *Guard) Changes() map[string]int {
	if g == nil {
		return nil
	}
	g.tally.mu.Lock()
	defer g.tally.mu.Unlock()
	return maps.Clone(g.tally.byRule)
}

func (t *tally) count(rule string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byRule == nil {
		t.byRule = map[string]int{}
	}
	t.byRule[rule]++
}

// apply returns data as its edits leave it, and counts them.
func (t *tally) apply(data []byte, edits []edit) []byte {
	if len(edits) == 0 {
		return data
	}
	edits = tidy(edits)
	for _, e := range edits {
		if e.rule != "" {
			t.count(e.rule)
		}
	}
	return applyEdits(data, edits)
}
