package behind

import (
	"context"
	"maps"
	"sync"
	"time"
)

// A memory knows the contexts that this process has let in. Only authentic ones reach it.
type memory struct {
	mu   sync.Mutex
	used map[int64]map[string]struct{} // by the second after which they can go
	// horizon never moves back, so a clock that does cannot revive what was forgotten.
	horizon int64
}

func newMemory() *memory { return &memory{used: map[int64]map[string]struct{}{}} }

func (m *memory) firstUse(_ context.Context, id string, until time.Time) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, second := time.Now().Unix(), until.Unix()
	maps.DeleteFunc(m.used, func(second int64, _ map[string]struct{}) bool {
		if second < now {
			m.horizon = max(m.horizon, second)
		}
		return second < now
	})
	if _, used := m.used[second][id]; used || second <= m.horizon {
		return false, nil
	}
	if m.used[second] == nil {
		m.used[second] = map[string]struct{}{}
	}
	m.used[second][id] = struct{}{}
	return true, nil
}
