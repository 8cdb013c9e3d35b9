package tasks

import (
	"context"
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// endings has how a stream ends once it has caught up. In other states it waits.
var endings = map[ledger.State]*relay.End{
	ledger.Waiting:  relay.Complete,
	ledger.Finished: relay.Complete,
	ledger.Stalled:  {Reason: envelope.ReasonUpstreamError, Cause: errors.New("the upstream cannot be followed")},
	ledger.Lost:     {Reason: envelope.ReasonUpstreamError, Cause: errors.New("the upstream no longer knows the task")},
	ledger.Full:     {Reason: envelope.ReasonLimit, Cause: errors.New("the task has met a limit on its size")},
	ledger.Missing:  {Reason: envelope.ReasonUnavailable, Cause: errors.New("the task's history is gone")},
}

// freeBytes is how much of a page its call has paid for already.
const freeBytes = 8 << 10

// A reader is a relay.Source over a task's history. It holds one page at most,
// and nothing at all until it is first read.
type reader struct {
	*Manager
	ctx  context.Context
	task tasklog.Task
	at   envelope.Cursor
	// fold starts the stream with the whole task as it stands.
	fold bool

	feed    *feed
	driver  relay.Driver
	page    []tasklog.Event
	paid    memory.Buffer // for the page
	level   bool          // the last page reached the history's end, so the next is likely to be short
	end     *relay.End    // once the page is used up
	gave    bool          // an event, when it was last asked
	version uint64        // the feed's, before the page was read
	event   envelope.Event
}

func (m *Manager) reader(ctx context.Context, task tasklog.Task, after envelope.Cursor) *reader {
	return &reader{Manager: m, ctx: ctx, task: task, at: after, paid: memory.Buffer{Hold: memory.Of(ctx)}, event: envelope.Event{TaskID: []byte(task.ID)}}
}

// Next implements relay.Source. A step gives one page.
func (r *reader) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	if len(r.page) == 0 && r.end == nil && !r.gave {
		r.end = r.turnPage(d)
	}
	if r.gave = len(r.page) > 0; r.gave {
		next := &r.page[0]
		r.page, r.at = r.page[1:], next.Cursor
		r.event.Event, r.event.Cursor, r.event.Resync = next.Event, next.Cursor, next.Resync
		return &r.event, nil
	}
	r.page, r.event.Event = nil, sse.Event{}
	r.paid.Shrink(0)
	switch {
	case r.end != nil:
	case r.level && r.ctx.Err() == nil:
		r.feed.await(r.version, d)
	default:
		d.Wake()
	}
	return nil, r.end
}

// turnPage returns how the stream ends after the new page, if it does.
func (r *reader) turnPage(d relay.Driver) *relay.End {
	if r.ctx.Err() != nil {
		return relay.Imposed(r.ctx)
	} else if r.feed == nil {
		r.feed, r.driver = r.feeds.join(r.task), d
	}
	var outage error
	r.version, outage = r.feed.stand() // before reading, so that no change slips between
	log, page, err := r.read(d)
	if err == nil {
		err = r.payFor(page)
	}
	if err == nil && len(page) == 0 && endings[log.State] == nil {
		err = outage
	}
	if err != nil && r.ctx.Err() != nil {
		return relay.Imposed(r.ctx)
	} else if err != nil {
		return &relay.End{Reason: envelope.ReasonUnavailable, Cause: err}
	}
	if r.page, r.level = page, len(page) == 0 || page[len(page)-1].Cursor == log.Last; !r.level {
		return nil
	}
	return endings[log.State]
}

func (r *reader) read(d relay.Driver) (ledger.Log, []tasklog.Event, error) {
	folds := r.fold && r.at.Seq == 0
	if log, page, ok := r.feed.read(r.at); ok && !folds {
		return log, page, nil
	}
	if d.StepAside(); !r.level { // or readers without number could each be fetching a full page
		if err := r.paid.Resize(r.ctx, 2*tasklog.PageBytes); err != nil {
			return ledger.Log{}, nil, err
		}
	}
	if folds {
		return r.whole(r.ctx, r.task)
	}
	return r.Book.Read(r.ctx, r.task, r.at)
}

// payFor covers a page, and the copies of its largest event.
func (r *reader) payFor(page []tasklog.Event) error {
	size, largest := 0, 0
	for i := range page {
		size, largest = size+len(page[i].Data), max(largest, len(page[i].Data))
	}
	return r.paid.Resize(r.ctx, max(size+memory.EventCopies*largest-freeBytes, 0))
}

// Close implements relay.Source.
func (r *reader) Close() {
	r.paid.Shrink(0)
	if r.feed != nil {
		r.feed.forget(r.driver)
		r.feeds.leave(r.feed)
	}
}

// whole returns the task as it stands as one event, unless it has none yet.
func (m *Manager) whole(ctx context.Context, task tasklog.Task) (ledger.Log, []tasklog.Event, error) {
	if retry.Send(ctx, m.folds, struct{}{}) != nil {
		return ledger.Log{}, nil, ctx.Err()
	}
	defer func() { <-m.folds }()
	var fold a2a.Fold
	var last tasklog.Event
	log, err := m.Book.Walk(ctx, task, func(e *tasklog.Event) error {
		last = *e
		return errors.Join(fold.Add(e.Data), ctx.Err())
	})
	if err != nil || log.Last.Seq == 0 {
		return log, nil, err
	}
	if read, _ := a2a.ReadEvent(last.Data); read.Kind != a2a.Snapshot { // the upstream's own bytes are better
		last = tasklog.Event{Cursor: last.Cursor}
		last.Data = fold.Event()
	}
	return log, []tasklog.Event{last}, nil
}
