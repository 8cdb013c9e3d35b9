package audit

import "sync"

// maxRefusals is how many unmetered refusals of one app and code get entries in one seal interval.
const maxRefusals = 100

// A tally counts within one seal interval.
type tally struct {
	mu       sync.Mutex
	counts   map[string]uint64
	admitted map[string]uint64
}

func (t *tally) add(name string) { t.increase(&t.counts, name) }

// admit reports whether one more refusal of this name may have an entry.
func (t *tally) admit(name string) bool { return t.increase(&t.admitted, name) <= maxRefusals }

func (t *tally) increase(counts *map[string]uint64, name string) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if *counts == nil {
		*counts = map[string]uint64{}
	}
	(*counts)[name]++
	return (*counts)[name]
}

// take ends the interval.
func (t *tally) take() (counts map[string]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts, t.counts, t.admitted = t.counts, nil, nil
	return counts
}
