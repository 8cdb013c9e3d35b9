package tasks

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var faultNoRoom = call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the gateway cannot take on a task now").RetryAfter(time.Second)

// A Send is an authorised message to an agent.
type Send struct {
	Call    *call.Call
	Request *upstream.Request
	Intent  *idempotency.Intent
	// Accounts are those that the task concerns.
	Accounts []string
	Bound    owners.Bound
	// Charge is refunded if the message certainly had no effect.
	Charge *totals.Charge
	// Done is called once the task rests, or this gateway no longer follows it.
	Done func()
	// Named is told what the answer is about, before the caller can see it, and also if the caller has left.
	Named func(context string, tasks ...string)
}

// A turn is one send, from forwarding until its recorder takes over. It does not
// notice whether its caller is still there.
type turn struct {
	*Manager
	// Send has only the outline of its Call, and its Request only until that has been sent.
	Send
	rules a2a.Rules
	entry owners.Entry
	// caller is for the sources that the caller is given.
	caller context.Context
	reply  chan reply

	recorder *recorder // once the task is known, unless another has its lease
	task     tasklog.Task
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
	t := &turn{Manager: m, Send: s, caller: ctx, reply: make(chan reply, 1), entry: owners.Entry{
		Owner: s.Call.Caller.Principal, Caller: s.Call.Caller, Accounts: s.Accounts, Bound: s.Bound, Extensions: s.Call.Header["a2a-extensions"],
	}}
	t.Call = s.Call.Outline()
	t.rules, _ = a2a.RulesOf(s.Call.Route)
	hold := memory.Of(ctx).Share() // the turn may outlast its caller
	done := func() { hold.Release(); t.Done() }
	if !m.spawn(func() { defer done(); t.run() }) {
		done()
		s.Intent.Withdraw()
		s.Charge.Refund()
		return nil, faultNoRoom
	}
	var late <-chan time.Time
	if t.patience() > m.Timeout {
		late = time.After(m.Timeout)
	}
	select {
	case <-late:
		return nil, upstream.Fault(os.ErrDeadlineExceeded)
	case <-ctx.Done():
		return nil, upstream.Fault(context.Cause(ctx))
	case r := <-t.reply:
		if r.fault == nil && r.answer.Source == nil && t.src != nil {
			r.fault = m.awaitRecorded(ctx, t.task, t.after)
		}
		return r.answer, r.fault
	}
}

// patience outlasts the caller's for a blocking send that begins a task. Only its
// answer names the task, which would otherwise run on with no owner and no record.
func (t *turn) patience() time.Duration {
	if op := &t.Call.Operation; op.AnswersWhole && !op.ReturnsEarly && op.Resource == "" {
		return 10 * t.Timeout
	}
	return t.Timeout
}

// awaitRecorded keeps a whole answer back until the ledger has what it shows.
func (m *Manager) awaitRecorded(ctx context.Context, task tasklog.Task, after envelope.Cursor) *call.Fault {
	r := m.reader(ctx, task, after)
	defer r.Close()
	if _, end := relay.Awaiting(ctx, r)(); end != nil && end.Reason == envelope.ReasonUnavailable {
		return call.LedgerFault(end.Cause)
	}
	return nil
}

func (t *turn) run() {
	if fault := t.resume(); fault != nil {
		t.Intent.Withdraw()
		t.Charge.Refund()
		t.reply <- reply{fault: fault}
		return
	}
	t.forward()
	switch r := t.recorder; {
	case r == nil:
		if t.src != nil {
			t.src.close()
		}
	case t.declined && r.state != a2a.AuthRequired:
		r.release(ledger.Waiting)
	default:
		defer t.Oversee(t.task, t.entry, false)()
		r.follow(t.src)
	}
}

// forward replies exactly once, and settles the intent before that.
func (t *turn) forward() {
	response, err := t.Agent(t.Call.Route.Path).Do(memory.With(t.alive, memory.Of(t.caller)), t.Request, time.Now().Add(t.patience()))
	if t.Request = nil; err != nil {
		if t.declined = errors.Is(err, upstream.ErrNotSent); t.declined {
			t.giveTurnBack()
			t.Charge.Refund()
			t.Intent.Withdraw()
		}
		t.Intent.Abandon()
		t.reply <- reply{fault: upstream.Fault(err)}
		return
	}
	if response.Status == http.StatusTooManyRequests { // which frees the key too
		t.Charge.Refund()
	}
	result := idempotency.Result{Status: response.Status, Headers: response.Headers(t.Call.Route.ResponseHeaders), Accounts: t.entry.Accounts}
	if !response.IsStream() {
		fault := t.readWhole(response, &result)
		t.Intent.Abandon()
		t.reply <- reply{&relay.Answer{Status: result.Status, Headers: result.Headers, Body: result.Body}, fault}
		return
	}
	events, fulfil := relay.Promise(t.caller) // the head need not wait for the first event
	t.reply <- reply{answer: &relay.Answer{Status: result.Status, Headers: result.Headers, Source: events}}
	source := t.readFirst(response, result)
	t.Intent.Abandon()
	fulfil(source)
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
	if err := t.Intent.Complete(result); err != nil {
		t.Log.Warn("a result could not be stored", "error", err)
	}
}
