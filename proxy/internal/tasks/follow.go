package tasks

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	// After this many failures in a row, a task stalls: its readers are told, and
	// it is tried again after stallPause.
	maxFailures = 6
	stallPause  = 30 * time.Second
	// A stream that lasted this long did not fail. It met some proxy's timeout.
	healthyStream = 5 * time.Second
)

var restingState = map[a2a.Phase]ledger.State{a2a.NeedsInput: ledger.Waiting, a2a.Terminal: ledger.Finished}

// adopt takes over an orphan.
func (r *recorder) adopt() {
	switch state := r.writer.Log.State; {
	case state == ledger.Recording && isTape(r.task) && r.Agent(r.task.Route) == nil: // its upstream's connection has gone with its writer
		r.release(ledger.Lost)
	case state == ledger.Recording, state == ledger.Stalled:
		r.logger().Info("taking over a task", "events", r.writer.Log.Last.Seq)
		r.takeOver(nil)
	default: // its last writer stopped before it had changed anything
		r.release(state)
	}
}

// takeOver follows a task for which no turn is running.
func (r *recorder) takeOver(src *source) {
	s, err := r.look()
	if err != nil {
		r.settle(err, 0)
		return
	}
	defer r.Oversee(r.task, s.Entry, true)()
	r.follow(src)
}

func (r *recorder) look() (subject, error) {
	s, err := r.subject(r.ctx, r.task)
	if err != nil && r.ctx.Err() == nil {
		r.broken = err
	}
	return s, err
}

// follow records src, if there is one, and then asks the upstream for more,
// until the task rests or the recorder must stop.
func (r *recorder) follow(src *source) {
	backoff := retry.Backoff{First: 100 * time.Millisecond, Last: 2 * time.Second}
	for failures := 0; ; src = nil {
		began := time.Now()
		var err error
		if src == nil {
			src, err = r.reconnect()
		}
		if err == nil {
			err = r.drain(src)
		}
		switch failures++; {
		case src != nil && (src.stream == nil || src.stale || r.state == a2a.AuthRequired) && errors.Is(err, io.EOF): // polled, or closed while it waits
			failures = 0
		case src != nil && time.Since(began) > healthyStream:
			failures = 0
			backoff.Reset()
		}
		if r.settle(err, failures) {
			return
		}
		if len(r.added) > 0 && r.commit() != nil || !backoff.Wait(r.ctx) {
			r.settle(nil, 0)
			return
		}
	}
}

func (r *recorder) reconnect() (*source, error) {
	r.gap, r.phase = true, a2a.Unstated
	s, err := r.look()
	if err != nil {
		return nil, err
	}
	src, snapshot, err := r.connect(r.ctx, s)
	if err != nil {
		return nil, err
	}
	if src.stale, err = r.awaitsAnswer(snapshot); err != nil {
		src.close()
		return nil, err
	} else if src.stale {
		src.limit(r.answerBy)
	}
	return src, nil
}

// awaitsAnswer reports whether the task still shows the question from before
// this turn. The upstream may be at work, or may never have got the message, so
// it has as long as it would for an answer.
func (r *recorder) awaitsAnswer(snapshot []byte) (bool, error) {
	if now, _ := a2a.ReadEvent(snapshot); now.Phase != a2a.NeedsInput {
		return false, nil
	}
	if r.answerBy.IsZero() {
		r.answerBy = time.Now().Add(r.Timeout)
	}
	if !time.Now().Before(r.answerBy) {
		return false, nil
	}
	return r.hasStatusOf(r.ctx, r.task, snapshot)
}

// settle ends the recorder if the way in which a source ended calls for that.
func (r *recorder) settle(err error, failures int) (ended bool) {
	switch {
	case errors.Is(err, owners.ErrNotOwner): // purged, so nobody could ever read it
		_ = r.Book.Logs.DeleteLog(context.Background(), r.task.Name())
		r.abandon(errors.New("the task has no owner"))
	case r.broken != nil:
		r.abandon(r.broken)
	case r.resting:
		r.release(restingState[r.phase])
	case r.ctx.Err() != nil: // handed over, or replaced, which the store then says
		r.release(ledger.Recording)
	case errors.Is(err, tasklog.ErrQuota), errors.Is(err, sse.ErrTooLarge), errors.Is(err, upstream.ErrTooLarge):
		r.giveUp(ledger.Full, err)
	case errors.Is(err, errForgotten):
		r.giveUp(ledger.Lost, err)
	case failures >= maxFailures, failures > 0 && r.writer.Log.State == ledger.Stalled:
		r.giveUp(ledger.Stalled, err)
	default:
		if failures > 0 {
			r.logger().Warn("a task's stream broke", "error", err)
		}
		return false
	}
	return true
}

func (r *recorder) giveUp(state ledger.State, cause error) {
	r.logger().Warn("a task is not being recorded", "why", endings[state].Cause, "error", cause)
	r.release(state)
}
