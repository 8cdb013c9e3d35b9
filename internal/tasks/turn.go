package tasks

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var faultNoRoom = call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the gateway cannot take on a task now").RetryAfter(time.Second)

var faultNoTask = &call.Fault{
	Status: http.StatusBadGateway, Code: "no_task", Message: "the agent answered a submission without a task, and may have acted on it",
	Cause: errors.New("the route requires a task, and the upstream's answer is not one"),
}

// A Send is an authorised message to an agent.
type Send struct {
	Call    *call.Call
	Request *upstream.Request
	Intent  *idempotency.Intent
	// Accounts are those that the task concerns.
	Accounts []string
	// Done is called once the task rests, or this gateway no longer follows it.
	Done func()
}

// A turn is one send, from forwarding until its recorder takes over. It does not
// notice whether its caller is still there.
type turn struct {
	*Manager
	call   *call.Call
	rules  a2a.Rules
	intent *idempotency.Intent
	entry  owners.Entry
	// caller is for the sources that the caller is given.
	caller context.Context
	reply  chan reply

	recorder *recorder // once the task is known, unless another has its lease
	task     history.Task
	after    envelope.Cursor // where the turn's own events start
	src      *source         // for the recorder
	// declined says that the upstream left the task as it was.
	declined bool
}

type reply struct {
	answer *relay.Answer
	fault  *call.Fault
}

// Send forwards a send and records its task, whether or not ctx lasts. It
// settles the intent.
func (m *Manager) Send(ctx context.Context, s Send) (*relay.Answer, *call.Fault) {
	t := &turn{Manager: m, call: s.Call, intent: s.Intent, caller: ctx, reply: make(chan reply, 1), entry: owners.Entry{
		Owner: s.Call.Caller.Principal, Caller: s.Call.Caller, Accounts: s.Accounts, Extensions: s.Call.Header["a2a-extensions"],
	}}
	t.rules, _ = a2a.RulesOf(s.Call.Route)
	if !m.spawn(func() { defer s.Done(); t.run(s.Request) }) {
		s.Done()
		s.Intent.Withdraw()
		return nil, faultNoRoom
	}
	select {
	case <-ctx.Done():
		return nil, upstream.Fault(context.Cause(ctx))
	case r := <-t.reply:
		if r.fault == nil && r.answer.Source == nil && t.src != nil {
			r.fault = m.awaitRecorded(ctx, t.task, t.after)
		}
		return r.answer, r.fault
	}
}

// awaitRecorded keeps a whole answer back until the ledger has what it shows.
func (m *Manager) awaitRecorded(ctx context.Context, task history.Task, after envelope.Cursor) *call.Fault {
	r := m.reader(ctx, task, after)
	defer r.Close()
	if _, end := r.Next(true); end != nil && end.Reason == envelope.ReasonUnavailable {
		return call.LedgerFault(end.Cause)
	}
	return nil
}

func (t *turn) run(request *upstream.Request) {
	if fault := t.resume(); fault != nil {
		t.intent.Withdraw()
		t.reply <- reply{fault: fault}
		return
	}
	t.forward(request)
	switch r := t.recorder; {
	case r == nil:
		if t.src != nil {
			t.src.close()
		}
	case t.declined && !r.gap:
		r.release(ledger.Waiting)
	default:
		defer t.Oversee(t.task, t.entry, false)()
		r.follow(t.src)
	}
}

// forward replies exactly once, and settles the intent before that.
func (t *turn) forward(request *upstream.Request) {
	response, err := t.Agents.Get(t.call.Route.Path).Do(t.alive, request, time.Now().Add(t.Timeout))
	if err != nil {
		if t.declined = errors.Is(err, upstream.ErrNotSent); t.declined {
			t.giveTurnBack()
		}
		t.intent.Fail(t.declined)
		t.reply <- reply{fault: upstream.Fault(err)}
		return
	}
	result := idempotency.Result{Status: response.Status, Headers: response.Headers(t.call.Route.ResponseHeaders), Accounts: t.entry.Accounts}
	if !response.IsStream() {
		fault := t.readWhole(response, &result)
		t.intent.Abandon()
		t.reply <- reply{&relay.Answer{Status: result.Status, Headers: result.Headers, Body: result.Body}, fault}
		return
	}
	events, fulfil := relay.Promise(t.caller) // the head need not wait for the first event
	t.reply <- reply{answer: &relay.Answer{Status: result.Status, Headers: result.Headers, Source: events}}
	source := t.readFirst(response, result)
	t.intent.Abandon()
	fulfil(source)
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
			t.src.stale = t.call.Operation.ReturnsEarly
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
	t.src, src.stale = src, t.call.Operation.Resource != "" && first.Kind == a2a.Snapshot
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
	if fault := t.claim(first); fault != nil || t.declined {
		return first, fault
	}
	t.task = history.Task{Route: t.call.Route.Path, ID: string(first.Task)}
	if result.Task = t.task.ID; t.recorder != nil {
		return first, nil
	}
	return first, t.begin()
}

func (t *turn) needsTask() bool { return t.rules.RequireTask && t.call.Operation.Resource == "" }

// claim records who owns the task and the context.
func (t *turn) claim(first a2a.Event) *call.Fault {
	task := history.Task{Route: t.call.Route.Path, ID: string(first.Task)}
	switch {
	case t.declined && task.ID == "", first.Kind == a2a.Error:
		return t.claimContext(first.Context)
	case !call.ValidID(task.ID):
		return upstream.Fault(errors.New("the answer names no task by an ID that can be sealed"))
	case t.task == task: // resume has claimed it
		return t.claimContext(first.Context)
	case t.task.ID != "":
		return upstream.Fault(errors.New("the answer is about another task"))
	}
	// An upstream that knows the message from before answers with its old task, on which nobody has decided.
	name, old := owners.Task(task.Route, task.ID), owners.Entry{}
	err := retry.Persist(t.alive, history.Patience, func() (err error) {
		old, err = t.Owners.Check(t.alive, name, t.entry.Owner)
		return err
	}, owners.ErrNotOwner)
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return call.LedgerFault(err)
	} else if len(owners.Besides(old.Accounts, t.entry.Accounts)) > 0 {
		return upstream.Fault(errors.New("the answer is about an earlier task, of other accounts"))
	}
	if err := t.Owners.Secure(t.alive, name, t.entry); errors.Is(err, owners.ErrNotOwner) {
		return upstream.Fault(errors.New("the answer is about another caller's task"))
	} else if err != nil {
		return call.LedgerFault(err)
	}
	return t.claimContext(first.Context)
}

// claimContext lets the answer pass even if the upstream chose another's
// context. The caller still cannot name it.
func (t *turn) claimContext(id []byte) *call.Fault {
	if !call.ValidID(id) {
		return nil
	}
	err := t.Owners.Secure(t.alive, owners.Context(t.call.Route.Path, string(id)), owners.Entry{Owner: t.entry.Owner, Accounts: t.entry.Accounts})
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return call.LedgerFault(err)
	}
	return nil
}

// begin starts a new task's recorder. An upstream that knows the message from
// before answers with an old task, which may have a history or a recorder.
func (t *turn) begin() *call.Fault {
	switch r, err := t.acquire(t.task); {
	case errors.Is(err, ledger.ErrHeld):
	case err != nil:
		return call.LedgerFault(err)
	case r.writer.Log.State == ledger.Finished || r.writer.Log.State == ledger.Full:
		r.release(r.writer.Log.State)
	case r.writer.Log.State != ledger.Recording && r.commit() != nil:
		r.abandon(r.broken)
		return call.LedgerFault(r.broken)
	default:
		t.recorder, t.after, r.gap = r, r.writer.Log.Last, r.writer.Log.Last.Seq > 0
	}
	return nil
}

// complete lets the answer pass even if it cannot be kept: the key then says
// "unknown", which is safe.
func (t *turn) complete(result idempotency.Result) {
	if err := t.intent.Complete(result); err != nil {
		t.Log.Warn("a result could not be stored", "error", err)
	}
}

// loneEvent is a stream that is only a message, or only an error.
func loneEvent(result *idempotency.Result) relay.Source {
	event := sse.Event{Type: []byte(*result.Event), Data: result.Body}
	if read, _ := readEvent(event); read.Kind == a2a.Error {
		return relay.Lone(event, &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errors.New("the upstream sent an error event")})
	}
	return relay.Lone(event, relay.Complete)
}
