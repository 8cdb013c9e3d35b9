package tasks

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// restGrace is how long an event that ends a turn waits for a closing snapshot.
// They are committed together with the release, so whoever has seen the end
// finds the task free for the next turn.
const restGrace = 100 * time.Millisecond

// A recorder holds a task's lease, and must end with release or abandon. Its
// writes are not cancelled, since that would leave their outcome open.
type recorder struct {
	*Manager
	task   tasklog.Task
	writer *tasklog.Writer
	feed   *feed
	ctx    context.Context
	stop   context.CancelCauseFunc

	added []tasklog.Event // not yet committed
	// gap says that events may have been missed, so the next must be a resync.
	gap        bool
	lastResync []byte // if nothing has followed it
	phase      a2a.Phase
	resting    bool
	// state is the latest that the history has, once knowsState.
	state      a2a.State
	knowsState bool
	// answerBy is when an old question that still stands counts as the turn's end.
	answerBy time.Time
	// broken is the store's error, after which nothing may be written.
	broken error
}

func (m *Manager) acquire(task tasklog.Task) (*recorder, error) {
	return m.acquireWhile(m.serving, task)
}

func (m *Manager) acquireWhile(ctx context.Context, task tasklog.Task) (*recorder, error) {
	writer, err := m.Book.Acquire(m.alive, task)
	if err != nil {
		return nil, err
	}
	r := &recorder{Manager: m, task: task, writer: writer, feed: m.feeds.join(task)}
	r.ctx, r.stop = context.WithCancelCause(ctx)
	m.recorders.Store(r, nil)
	return r, nil
}

func (r *recorder) logger() *slog.Logger { return r.Log.With("route", r.task.Route, "task", r.task.ID) }

// drain records a source to its end. What comes in together is committed together.
func (r *recorder) drain(src *source) error {
	defer src.close()
	defer context.AfterFunc(r.ctx, src.cut)()
	answersTurn := src.stream != nil && !r.gap // a subscription may end at the old question
	for stale, count := src.stale, 0; ; count++ {
		event, err := r.next(src)
		if err != nil {
			// An opening snapshot was the answer after all, if nothing follows it.
			// A closing one that is cut short must be asked for again.
			lone := count == 1 && errors.Is(err, io.EOF) && r.phase == a2a.NeedsInput && answersTurn
			r.resting = (r.resting || lone) && !src.events.InsideEvent() && !errors.Is(err, sse.ErrTooLarge)
			return err
		}
		phase, err := r.add(event)
		if err != nil {
			r.resting = r.resting && !errors.Is(err, tasklog.ErrQuota)
			return err
		}
		wasStale := stale
		if phase != a2a.Unstated {
			r.phase, stale = phase, stale && count == 0
		}
		rests := r.phase == a2a.Terminal || r.phase == a2a.NeedsInput && !stale
		if rests && !r.resting {
			src.limit(time.Now().Add(restGrace))
		} else if !rests && (r.resting || stale != wasStale) {
			src.limit(time.Time{})
		}
		r.resting = rests
	}
}

// next commits before it waits.
func (r *recorder) next(src *source) (sse.Event, error) {
	if len(r.added) == ledger.MaxEntries {
		if err := r.commit(); err != nil {
			return sse.Event{}, err
		}
	}
	if event, ok := src.buffered(); ok {
		return event, nil
	}
	if len(r.added) > 0 && !r.resting {
		if err := r.commit(); err != nil {
			return sse.Event{}, err
		}
	}
	return src.events.Next()
}

// add returns the phase that the event states.
func (r *recorder) add(event sse.Event) (a2a.Phase, error) {
	read, err := readEvent(event)
	switch {
	case err != nil:
	case read.Kind == a2a.Error:
		err = errors.New("the upstream sent an error event")
	case string(read.Task) != r.task.ID && (read.Kind == a2a.Snapshot || len(read.Task) > 0):
		err = errors.New("the upstream sent an event of another task")
	case r.gap && read.Kind != a2a.Snapshot:
		err = errors.New("the stream does not start with the whole task")
	case r.phase == a2a.Terminal && (read.Kind != a2a.Snapshot || read.Phase != a2a.Terminal):
		err = errors.New("the upstream went on after the task's end")
	default:
		if err = r.checkChange(read); err == nil {
			err = r.keep(event)
		}
	}
	return read.Phase, err
}

func (r *recorder) keep(event sse.Event) error {
	if r.gap && bytes.Equal(event.Data, r.lastResync) { // asking again is not news
		r.gap = false
		return nil
	}
	both := slices.Concat(event.Type, event.Data)
	kept := tasklog.Event{Event: sse.Event{Type: both[:len(event.Type)], Data: both[len(event.Type):]}, Resync: r.gap}
	if err := r.append(kept); err != nil {
		return err
	}
	if r.lastResync = nil; r.gap {
		r.lastResync, r.gap = kept.Data, false
	}
	return nil
}

// append keeps an event for the next commit.
func (r *recorder) append(event tasklog.Event) error {
	err := r.writer.Add(&event)
	if err == nil {
		r.added = append(r.added, event)
	}
	return err
}

// commit also marks the task as being recorded, so that readers wait for more.
func (r *recorder) commit() error {
	after := r.writer.Log.Last
	if r.broken = r.writer.Commit(context.Background()); r.broken != nil {
		return r.broken
	}
	r.feed.publish(r, after, r.added)
	clear(r.added)
	r.added = r.added[:0]
	return nil
}

// release commits what is left, and gives up the task in that state.
func (r *recorder) release(state ledger.State) {
	var pause time.Duration
	if state == ledger.Stalled {
		pause = stallPause
	}
	if r.broken == nil {
		r.broken = r.writer.Release(context.Background(), state, pause)
	}
	if r.broken != nil {
		r.abandon(r.broken)
		return
	}
	r.leave(nil)
}

// abandon leaves the task an orphan, unless another writer has it already.
// Whoever takes it over starts with a resync, under a new epoch.
func (r *recorder) abandon(cause error) {
	r.logger().Warn("a recorder gave up its task", "error", cause)
	r.recorders.Delete(r) // before, or a renewal could follow
	r.writer.Abandon(context.Background())
	if errors.Is(cause, ledger.ErrFenced) { // the task goes on under another writer
		cause = nil
	}
	r.leave(cause)
}

func (r *recorder) leave(outage error) {
	r.stop(nil)
	r.recorders.Delete(r)
	r.feed.withdraw(r, outage)
	r.feeds.leave(r.feed)
}
