package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const (
	queue    = "dispatch"
	pageSize = 8 << 10
)

var (
	taskID = regexp.MustCompile(`^[A-Z2-7]{26}$`)
	// errUnchanged ends an update with nothing to store.
	errUnchanged = errors.New("nothing to change")
)

// A store keeps tasks. Each change is conditional on the version that it was computed from.
type store struct {
	db   *database.DB
	news *news
	// fresh has tasks as this process has just created them, which spares their jobs a read. A stale one fails its first change, like any other.
	fresh *lru.Cache[string, *task]
}

func newStore(db *database.DB) store {
	fresh, _ := lru.New[string, *task](2048) // which fails only for a size below 1
	return store{db, &news{watchers: map[string][]*func(mark){}}, fresh}
}

// forJob is get, for a job that is about to claim the task.
func (s store) forJob(ctx context.Context, id string) (*task, error) {
	if t, ok := s.fresh.Peek(id); ok && s.fresh.Remove(id) {
		return t, nil
	}
	return s.get(ctx, id)
}

func pageID(task string, number int) string { return fmt.Sprint(task, "/", number) }

func (s store) all(ctx context.Context, where database.Statement) ([]*task, error) {
	return database.Find(ctx, s.db, "tasks", where, func(int64) *task { return new(task) }) // whose version is sealed with it
}

func (s store) find(ctx context.Context, where database.Statement) (*task, error) {
	found, err := s.all(ctx, where)
	if found == nil {
		return nil, cmp.Or(err, a2a.ErrTaskNotFound)
	}
	return found[0], nil
}

func (s store) get(ctx context.Context, id string) (*task, error) {
	if !taskID.MatchString(id) {
		return nil, a2a.ErrTaskNotFound
	}
	return s.find(ctx, database.SQL(`id = $1`, id))
}

// create stores a task with its job, or returns the one that has its key already.
func (s store) create(ctx context.Context, t *task) (*task, error) {
	write, sealed, err := s.prepare(t)
	if err != nil {
		return nil, err
	}
	write.Row, write.If = t.Key, database.SQL(`
		INSERT INTO tasks (id, app, tenant, operation, idempotency_key, owner, context, state, phase, version, generation, updated, sealed)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, $11, $12) ON CONFLICT (app, tenant, operation, idempotency_key) DO NOTHING`,
		t.ID, t.Caller.App, t.Caller.Tenant, t.Operation, t.Key, database.Owner(t.Caller.Principal), database.Digest(t.ContextID), t.State, t.Phase, t.Version, t.At.UnixMilli(), sealed)
	if made, err := s.db.Commit(ctx, write); err != nil {
		return nil, err
	} else if made {
		s.fresh.Add(t.ID, t)
		return t, nil
	}
	return s.find(ctx, database.SQL(`app = $1 AND tenant = $2 AND operation = $3 AND idempotency_key = $4`,
		t.Caller.App, t.Caller.Tenant, t.Operation, t.Key))
}

// update applies a change to a task as it was read, and to a fresh copy for as long as someone else is quicker. It returns the task as it then stands.
func (s store) update(ctx context.Context, t *task, change func(*task) error) (*task, error) {
	for {
		next := *t
		next.Tail = slices.Clip(t.Tail) // others may hold the same task
		if err := change(&next); errors.Is(err, errUnchanged) {
			return t, nil
		} else if err != nil {
			return t, err
		}
		write, err := s.replace(&next)
		if err != nil {
			return t, err
		}
		if made, err := s.db.Commit(ctx, write); err != nil {
			return t, err
		} else if made {
			s.news.tell(next.ID, mark{next.Version, next.Generation})
			return &next, nil
		}
		fresh, err := s.get(ctx, t.ID)
		if err != nil {
			return t, err
		}
		t = fresh
	}
}

func (s store) replace(t *task) (database.Write, error) {
	write, sealed, err := s.prepare(t)
	write.If = database.SQL(`UPDATE tasks SET state = $1, phase = $2, version = $3, generation = $4, updated = $5, sealed = $6 WHERE id = $7 AND version = $8`,
		t.State, t.Phase, t.Version, t.Generation, t.At.UnixMilli(), sealed, t.ID, t.Version-1)
	return write, err
}

// prepare makes the task's next version, with the page and the job that go with it.
func (s store) prepare(t *task) (write database.Write, sealed []byte, err error) {
	write.Row = t.ID
	if t.wake {
		write.Jobs, t.wake = []database.Job{{Queue: queue, Row: t.ID}}, false
	}
	if t.TailSize > pageSize {
		id := pageID(t.ID, t.Pages)
		page, err := s.db.Seal("task_pages", id, t.Tail)
		if err != nil {
			return write, nil, err
		}
		write.Then = append(write.Then, database.SQL(`INSERT INTO task_pages (id, task, sealed) VALUES ($1, $2, $3)`, id, t.ID, page))
		if slices.ContainsFunc(t.Tail, func(e event) bool { return e.Message != nil }) {
			t.InputPages = append(slices.Clip(t.InputPages), t.Pages)
		}
		t.Pages, t.Tail, t.TailSize = t.Pages+1, nil, 0
	}
	t.Version++
	sealed, err = s.db.Seal("tasks", t.ID, t)
	return write, sealed, err
}

// page returns one of a task's pages, of which its tail counts as the last.
func (s store) page(ctx context.Context, t *task, number int) (events []event, _ error) {
	if number == t.Pages {
		return t.Tail, nil
	}
	err := s.db.Get(ctx, "task_pages", pageID(t.ID, number), &events)
	return events, err
}

// A cursor is a place in a task's history.
type cursor struct{ page, event int }

func (t *task) last() cursor { return cursor{t.Pages, len(t.Tail)} }

// read visits the events from a cursor on, and moves the cursor past each, until visit returns false.
func (s store) read(ctx context.Context, t *task, at *cursor, visit func(event) bool) error {
	for ; ; *at = (cursor{at.page + 1, 0}) {
		events, err := s.page(ctx, t, at.page)
		if err != nil {
			return err
		}
		for at.event < len(events) {
			if at.event++; !visit(events[at.event-1]) {
				return nil
			}
		}
		if at.page == t.Pages {
			return nil
		}
	}
}
