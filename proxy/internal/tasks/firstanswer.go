package tasks

import (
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
)

var faultNoTask = &call.Fault{
	Status: http.StatusBadGateway, Code: "no_task", Message: "the agent answered a submission without a task, and may have acted on it",
	Cause: errors.New("the route requires a task, and the upstream's answer is not one"),
}

func (t *turn) readWhole(response *upstream.Response, result *idempotency.Result) *call.Fault {
	var err error
	result.Body, err = response.ReadAll(t.MaxBody)
	if response.Close(); err != nil {
		return upstream.Fault(err)
	}
	t.declined = result.Status/100 == 4
	if t.recorder != nil && result.Status != http.StatusOK { // so that the caller may try again at once
		t.recorder.answerBy = time.Now()
	}
	data, _ := a2a.AsEvent(result.Body, "")
	first, unreadable := a2a.ReadEvent(data)
	if result.Status < http.StatusBadRequest && t.needsTask() && (result.Status != http.StatusOK || first.Kind != a2a.Snapshot) {
		return faultNoTask
	}
	if result.Status == http.StatusOK && unreadable != nil { // a client may find a task in it, whose owner nobody has checked
		return upstream.Fault(unreadable)
	}
	if result.Status == http.StatusOK && first.Kind != a2a.Other {
		if _, fault := t.open(sse.Event{Data: data}, result); fault != nil {
			return fault
		}
		if t.recorder != nil && !t.declined { // it sums up events that nobody saw
			t.src, t.recorder.gap = t.snapshotSource(data), true
			t.src.stale = t.Call.Operation.ReturnsEarly
		}
	}
	t.complete(*result)
	return nil
}

// readFirst returns the caller's stream.
func (t *turn) readFirst(response *upstream.Response, result idempotency.Result) relay.Source {
	src, err := t.openStream(response)
	if errors.Is(err, sse.ErrTooLarge) {
		return relay.Ended(&relay.End{Reason: envelope.ReasonLimit, Cause: err})
	} else if err != nil {
		return relay.Ended(relay.EndOf(upstream.Fault(err)))
	}
	first, fault := t.open(*src.first, &result)
	if fault != nil {
		src.close()
		return relay.Ended(relay.EndOf(fault))
	}
	if t.declined {
		result.Event, result.Body = new(string(src.first.Type)), src.first.Data
		src.close()
		t.complete(result)
		return loneEvent(&result)
	}
	t.src, src.stale = src, t.Call.Operation.Resource != "" && first.Kind == a2a.Snapshot
	if t.after.Seq > 0 {
		result.After = t.after.String()
	}
	t.complete(result)
	return t.reader(t.caller, t.task, t.after)
}

// open learns from the first event what the turn is about.
func (t *turn) open(event sse.Event, result *idempotency.Result) (a2a.Event, *call.Fault) {
	first, err := readEvent(event)
	switch {
	case err != nil:
		return first, upstream.Fault(err)
	case first.State == a2a.Undefined:
		return first, upstream.Fault(errors.New("the answer has a state that A2A does not define"))
	case t.needsTask() && first.Kind != a2a.Snapshot && first.Kind != a2a.Error:
		return first, faultNoTask
	}
	t.declined = first.Kind == a2a.Message || first.Kind == a2a.Error
	if fault := t.claim(first); fault != nil {
		return first, fault
	}
	if t.Named(string(first.Context), string(first.Task)); t.declined {
		return first, nil
	}
	t.task = tasklog.Task{Route: t.Call.Route.Path, ID: string(first.Task)}
	if result.Task = t.task.ID; t.recorder != nil {
		return first, nil
	}
	return first, t.begin()
}

func (t *turn) needsTask() bool { return t.rules.RequireTask && t.Call.Operation.Resource == "" }

// loneEvent is a stream that is only a message, or only an error.
func loneEvent(result *idempotency.Result) relay.Source {
	event := sse.Event{Type: []byte(*result.Event), Data: result.Body}
	if read, _ := readEvent(event); read.Kind == a2a.Error {
		return relay.Lone(event, &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errors.New("the upstream sent an error event")})
	}
	return relay.Lone(event, relay.Complete)
}
