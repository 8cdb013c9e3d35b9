package tasks

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// refreshWait is how long a subscriber waits for the upstream's word on a resting task.
const refreshWait = 5 * time.Second

// Subscribe answers a subscription from the ledger.
func (m *Manager) Subscribe(ctx context.Context, c *call.Call) (*relay.Answer, *call.Fault) {
	task := tasklog.Task{Route: c.Route.Path, ID: c.Operation.Resource}
	var cursor envelope.Cursor
	if text, resumes := c.Header["last-event-id"]; resumes {
		var err error
		if cursor, err = envelope.ParseCursor(text); err != nil {
			return nil, call.Faultf(http.StatusBadRequest, "bad_cursor", "Last-Event-ID is %s", err)
		}
	}
	log, fault := m.Refresh(ctx, task, cursor)
	if fault != nil {
		return nil, fault
	}
	if cursor.Seq == 0 && log.State == ledger.Finished {
		return nil, faultClosed
	}
	events := m.reader(ctx, task, cursor)
	events.fold = true
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": sse.MediaType}, ResumeAfter: cursor.Seq, Source: events}, nil
}

// Reattach returns the stream of a retried send.
func (m *Manager) Reattach(ctx context.Context, c *call.Call, first *idempotency.Result) (relay.Source, *call.Fault) {
	if first.Event != nil {
		return loneEvent(first), nil
	}
	task := tasklog.Task{Route: c.Route.Path, ID: first.Task}
	after, _ := envelope.ParseCursor(first.After) // none for a first turn
	if _, fault := m.Refresh(ctx, task, after); fault != nil {
		return nil, fault
	}
	return m.reader(ctx, task, after), nil
}

// Refresh returns the head of a history that holds the cursor. A task that
// nobody follows may have moved on, so the upstream is asked about it first.
func (m *Manager) Refresh(ctx context.Context, task tasklog.Task, holding envelope.Cursor) (ledger.Log, *call.Fault) {
	log, err := m.Book.Head(ctx, task, holding)
	if err == nil && log.State != ledger.Recording && log.State != ledger.Finished && log.State != ledger.Full {
		var changed bool
		if changed, err = m.catchUp(ctx, task, log); changed {
			log, err = m.Book.Head(ctx, task, holding)
		}
	}
	if fault, ok := errors.AsType[*call.Fault](err); ok {
		return log, fault
	} else if errors.Is(err, ledger.ErrUnknownCursor) {
		return log, call.Faultf(http.StatusGone, "unknown_cursor", "no history is held for this cursor; ask for the task afresh")
	} else if err != nil {
		return log, call.LedgerFault(err)
	}
	return log, nil
}

// catchUp records a resync if the upstream knows more than the ledger.
func (m *Manager) catchUp(ctx context.Context, task tasklog.Task, seen ledger.Log) (changed bool, err error) {
	s, err := m.subject(ctx, task)
	if err != nil {
		return false, err
	}
	patience, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	snapshot, err := m.snapshot(patience, s)
	switch {
	case err != nil && seen.Last.Seq > 0: // replay does not need the upstream
		return false, nil
	case errors.Is(err, errForgotten):
		return false, call.UnknownTask(http.StatusNotFound)
	case err != nil:
		return false, upstream.Fault(err)
	case seen.State == ledger.Waiting:
		if same, err := m.hasStatusOf(ctx, task, snapshot); same || err != nil {
			return false, err
		}
	}

	started := make(chan error, 1)
	if !m.spawn(func() { m.resync(task, seen, snapshot, started) }) {
		return false, faultNoRoom
	}
	if err := <-started; err != nil {
		return false, err
	}
	if fault := m.awaitRecorded(ctx, task, seen.Last); fault != nil {
		return false, fault
	}
	return true, nil
}

func (m *Manager) hasStatusOf(ctx context.Context, task tasklog.Task, snapshot []byte) (bool, error) {
	var latest string
	_, err := m.Book.Walk(ctx, task, func(e *tasklog.Event) error {
		if read, _ := a2a.ReadEvent(e.Data); read.Status != nil {
			latest = read.Stamp()
		}
		return ctx.Err()
	})
	now, _ := a2a.ReadEvent(snapshot)
	return now.Stamp() == latest, err
}

// resync follows a task from a snapshot, unless someone else got there first.
func (m *Manager) resync(task tasklog.Task, seen ledger.Log, snapshot []byte, started chan<- error) {
	switch r, err := m.acquire(task); {
	case errors.Is(err, ledger.ErrHeld):
		started <- nil
	case err != nil:
		started <- err
	case r.writer.Log.Last != seen.Last: // the snapshot may be older than those events
		r.release(r.writer.Log.State)
		started <- nil
	case r.commit() != nil:
		r.abandon(r.broken)
		started <- r.broken
	default:
		started <- nil
		r.gap = true
		r.takeOver(m.snapshotSource(snapshot))
	}
}
