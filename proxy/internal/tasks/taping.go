package tasks

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A stream goes on for linger without a reader. Once its first has left, its recorder looks that often for word of another.
const (
	linger       = time.Minute
	lookInterval = 250 * time.Millisecond
)

var (
	endStopped   = &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errors.New("the gateway that recorded the stream had to stop")}
	endAbandoned = &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errors.New("its caller cancelled the stream, or did not come back for it")}
)

// A Taping is a stream that is to be recorded, so that it can be resumed.
type Taping struct {
	Route  string
	ID     TapeID
	Label  Label
	Owner  owners.Entry
	Source relay.Source
	// Context is the Source's, and Cancel ends it with that cause. Done follows the Source's closing.
	Context context.Context
	Cancel  func(cause error)
	Done    func()
}

// Tape takes a Source over, and returns its first reader, who stays while ctx lasts. After an error the Source is still the caller's.
func (m *Manager) Tape(ctx context.Context, t Taping) (relay.Source, error) {
	var ending atomic.Pointer[relay.End] // with its cause, which the ledger does not keep
	var label envelope.Cursor
	begun := make(chan error, 1)
	if !m.spawn(func() {
		r, err := m.beginTape(t)
		if err != nil {
			begun <- err
			return
		}
		label = r.writer.Log.Last
		begun <- nil
		defer t.Done()
		defer t.Source.Close()
		defer context.AfterFunc(ctx, func() { r.awaitReaders(t.Cancel) })()
		disarm := context.AfterFunc(r.ctx, func() { t.Cancel(endStopped) })
		state := r.tape(t.Context, t.Source, &ending)
		disarm()
		r.release(state)
	}) {
		return nil, faultNoRoom
	}
	if err := <-begun; err != nil {
		return nil, err
	}
	ended := func(envelope.Reason) *relay.End { return ending.Load() }
	return &player{entries: m.reader(ctx, tapeOf(t.Route, t.ID), label), ended: ended, leave: func() {}}, nil
}

// beginTape gives it an owner, by whom it is found for a purge. It is no task to be cancelled, so it counts as ended.
func (m *Manager) beginTape(t Taping) (*recorder, error) {
	task := tapeOf(t.Route, t.ID)
	t.Owner.Standing = owners.Ended
	if err := m.Owners.Secure(m.alive, owners.Task(task.Route, task.ID), t.Owner); err != nil {
		return nil, err
	}
	r, err := m.acquireWhile(m.alive, task) // it cannot be handed over, so it has the grace of a stop
	if err != nil {
		return nil, err
	}
	if err := r.append(tasklog.Event{Event: t.Label.entry()}); err != nil || r.commit() != nil {
		err = errors.Join(err, r.broken)
		r.abandon(err)
		return nil, err
	}
	return r, nil
}

// tape records a source to its end, and returns the state to release it in. What comes in together is committed together.
func (r *recorder) tape(ctx context.Context, source relay.Source, ending *atomic.Pointer[relay.End]) ledger.State {
	w := relay.NewWaiter()
	defer context.AfterFunc(ctx, w.Wake)()
	for r.broken == nil {
		event, end := source.Next(w)
		if event == nil && end == nil {
			if len(r.added) == 0 || r.commit() == nil {
				<-w.Bell
			}
			continue
		}
		if end != nil && (end.Reason == envelope.ReasonUnavailable || end.Reason == envelope.ReasonExpired) { // but coming back would not help
			end = &relay.End{Reason: envelope.ReasonUpstreamError, Cause: end.Cause}
		}
		if ending.Store(end); r.append(tasklog.Event{Event: entryOf(event, end)}) != nil {
			return ledger.Full
		} else if end != nil {
			return ledger.Finished
		} else if len(r.added) == ledger.MaxEntries {
			_ = r.commit()
		}
	}
	return ledger.Lost
}

// awaitReaders follows the first reader's leaving. It cancels the stream once no other is there or likely to come.
func (r *recorder) awaitReaders(cancel func(error)) {
	for due := time.Now().Add(linger); time.Now().Before(due); {
		if !retry.Sleep(r.ctx, lookInterval) {
			return
		}
		if word, err := r.Readers.Get(r.ctx, readersOf(r.task)); err == nil && word.Value.Cancelled {
			break
		} else if word.Value.Until.After(due) {
			due = word.Value.Until
		}
	}
	cancel(endAbandoned)
}
