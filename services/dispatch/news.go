package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// newsInterval is how late a change by another process may be noticed.
const newsInterval = 200 * time.Millisecond

// A mark is how far a task has come.
type mark struct{ version, generation int64 }

// news tells those who watch a task how far it has come: at once for this process's changes, and by one poll for all the others.
type news struct {
	mu       sync.Mutex
	watchers map[string][]*func(mark)
}

// watch has notice called, also with old marks, until stop is. It must not wait.
func (n *news) watch(id string, notice func(mark)) (stop func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers[id] = append(n.watchers[id], &notice)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.watchers[id] = slices.DeleteFunc(n.watchers[id], func(other *func(mark)) bool { return other == &notice }); len(n.watchers[id]) == 0 {
			delete(n.watchers, id)
		}
	}
}

func (n *news) tell(id string, m mark) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, notice := range n.watchers[id] {
		(*notice)(m)
	}
}

func (n *news) poll(ctx context.Context, db *database.DB) error {
	n.mu.Lock()
	ids := slices.Collect(maps.Keys(n.watchers))
	n.mu.Unlock()
	for some := range slices.Chunk(ids, 512) {
		var id string
		var m mark
		query := database.In(database.SQL(`SELECT id, version, generation FROM tasks WHERE id`), some)
		if err := db.Each(ctx, query, []any{&id, &m.version, &m.generation}, func() error { n.tell(id, m); return nil }); err != nil {
			return err
		}
	}
	return nil
}
