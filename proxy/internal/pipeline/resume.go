package pipeline

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// A delivery is the client's part in a session whose stream is recorded. It may end, and the call go on.
type delivery struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	parts  atomic.Int32 // of the two, itself and the recording, those that are over
}

// resume answers a request that names a position. That is never forwarded.
func (a *attempt) resume() (*relay.Answer, *call.Fault) {
	text, named := a.call.Header[call.PositionHeader]
	if !named || text == call.PositionStart {
		return nil, nil
	}
	text, cancels := strings.CutPrefix(text, call.PositionCancel)
	position, err := envelope.ParseCursor(text)
	if err != nil {
		return nil, call.Faultf(http.StatusBadRequest, "bad_cursor", "Qifeng-Position is %s", err)
	}
	if !cancels {
		return a.play(position)
	}
	tape, fault := a.findTape(position)
	if fault != nil {
		return nil, fault
	} else if err := tape.Cancel(a.ctx); err != nil {
		return nil, call.LedgerFault(err)
	}
	return &relay.Answer{Status: http.StatusAccepted}, nil
}

func (a *attempt) play(after envelope.Cursor) (*relay.Answer, *call.Fault) {
	tape, fault := a.findTape(after)
	if fault == nil {
		fault = a.authoriseTape(tape)
	}
	if fault != nil {
		return nil, fault
	}
	a.position = after
	return &relay.Answer{Status: http.StatusOK, Headers: tape.Headers, Source: tape.Play(a.upstreamCtx)}, nil
}

// authoriseTape decides as on a retry. A task that the call has yet to make is given as its first stream would give it.
func (a *attempt) authoriseTape(tape *tasks.Tape) *call.Fault {
	var task string
	if a.call.Operation.Name == mcp.CallTool {
		result, err := tape.Latest(a.ctx)
		if err != nil {
			return call.LedgerFault(err)
		} else if id, created := mcp.CreatedTask(result); created {
			task = id
		}
	}
	return a.authoriseRepeat(task, tape.Accounts)
}

func (a *attempt) findTape(position envelope.Cursor) (*tasks.Tape, *call.Fault) {
	return a.tasks.FindTape(a.ctx, a.call.Route.Path, position, a.call.Caller.Principal, retryDigest(a.call))
}

func retryDigest(c *call.Call) string {
	scope, _ := keyScope(c)
	return fmt.Sprintf("%x", sm3.Sum(fmt.Appendf(nil, "%s %s %s", scope.RecordName(), content(c), c.Operation.RPCID)))
}

// planTape gives a call that has just taken its key the position of a new tape's label, if it asks for one.
func (a *attempt) planTape() {
	if a.call.Header[call.PositionHeader] == call.PositionStart && !a.binding.recordsTasks() {
		_, _ = rand.Read(a.position.Epoch[:])
		a.position.Seq, a.toTape = 1, retryDigest(a.call)
	}
}

// record puts a screened stream through the ledger, so that what is resumed is what the guard let pass.
// It counts as one of its caller's tasks. After an error the stream can go on unrecorded.
func (a *attempt) record(answer *relay.Answer) error {
	release, err := a.limiter.Task(a.ctx, a.scopes)
	if err != nil {
		return err
	}
	d, s := new(delivery), a.session
	d.ctx, d.cancel = context.WithCancelCause(s.ctx)
	first, err := s.tasks.Tape(d.ctx, tasks.Taping{
		Route: a.call.Route.Path, ID: a.position.Epoch, Label: tasks.Label{Request: a.toTape, Headers: maps.Clone(answer.Headers)},
		Owner: owners.Entry{Owner: a.call.Caller.Principal, Accounts: a.accounts}, Source: answer.Source,
		Context: s.upstreamCtx, Cancel: s.cancelUpstream, Done: func() { s.finishPart(d) },
	})
	if err != nil {
		d.cancel(nil)
		release()
		return err
	}
	answer.Source = first
	s.hold(release)
	s.delivery.Store(d)
	return nil
}

// finishPart releases the session once neither its client nor its recording needs it.
func (s *session) finishPart(d *delivery) {
	if d.parts.Add(1) == 2 {
		s.release()
	}
}
