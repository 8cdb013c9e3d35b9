package envelope

import (
	"runtime"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

// A sweep brings several streams' chains up to date together. The links of a
// chain depend on each other, but those of different streams do not.
type sweep struct {
	payloads, chains [][]lanes.Message
	waiting          []*sync.WaitGroup // for a meeting's
}

var sweeps = sync.Pool{New: func() any { return new(sweep) }}

func borrowSweep() *sweep { return sweeps.Get().(*sweep) }

func (s *sweep) add(b *backlog) {
	s.payloads, s.chains = append(s.payloads, b.payloads), append(s.chains, b.links, b.climb)
}

// finish hashes all that was added, and gives the sweep back.
func (s *sweep) finish() {
	lanes.Sum(s.payloads...)
	lanes.SumChains(s.chains...)
	for _, done := range s.waiting {
		done.Done()
	}
	s.payloads, s.chains, s.waiting = emptied(s.payloads), emptied(s.chains), emptied(s.waiting)
	sweeps.Put(s)
}

// A meeting lets streams that each have a goroutine share a sweep. The first
// to come yields to the goroutines that can run, and then hashes for all that
// have joined. Nobody waits for a timer or for input.
type meeting struct {
	mu   sync.Mutex
	open *sweep // or nil
}

const (
	// A meeting pays for a backlog of this many bytes, or a seal that this many streams share.
	leastBytes, leastLeaves = 2 << 10, 4
	// More would keep the others waiting for too long.
	mostBytes = 4 << 20
)

// sum hashes a backlog whose seal is one of so many leaves, if it pays together with those of other goroutines.
func (m *meeting) sum(b *backlog, leaves uint64) {
	if size := len(b.records) + len(b.data); size < leastBytes && leaves < leastLeaves || size > mostBytes || lanes.Width() == 1 {
		b.sumAlone()
		return
	}
	m.mu.Lock()
	s, first := m.open, m.open == nil
	if first {
		s = borrowSweep()
		m.open = s
	}
	if s.add(b); len(s.payloads) == lanes.Width() {
		m.open = nil
	}
	if !first {
		b.hashed.Add(1)
		s.waiting = append(s.waiting, &b.hashed)
		m.mu.Unlock()
		b.hashed.Wait()
		return
	}
	for seen := 0; m.open == s && len(s.chains) > seen; {
		seen = len(s.chains)
		m.mu.Unlock()
		runtime.Gosched()
		m.mu.Lock()
	}
	if m.open == s {
		m.open = nil
	}
	m.mu.Unlock()
	s.finish()
}
