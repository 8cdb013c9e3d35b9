package pipeline

import (
	"cmp"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// selectGuard settles which rules apply to the answer. That is before any of it
// is seen, since a stream's head fixes its encryption.
func (x *exchange) selectGuard() (fault *call.Fault) {
	policy, dialect := x.guardOf(x.call.Route), x.binding.dialect()
	if dialect == nil {
		return faultUnbound
	}
	if policy.Encrypts(x.call) {
		x.trusted, fault = x.askForPlaintext()
	}
	x.guard = policy.For(x.call, dialect, x.trusted)
	return fault
}

func (e *snapshot) guardOf(route *call.Route) *guard.Policy {
	return cmp.Or(e.guards[route.Path], guard.Default)
}

// askForPlaintext has the answer encrypted if the caller has a key and the right, which is then watched.
func (x *exchange) askForPlaintext() (granted bool, _ *call.Fault) {
	key := x.call.App.EncryptionKey(time.Now())
	if key == nil {
		return false, nil
	}
	needs := access.ToReadPlaintext(x.call.Route.Path, x.tools, x.accounts)
	if denials, fault := x.ask(needs); fault != nil || denials[0] != nil {
		return false, fault
	}
	x.recipient = key
	return true, x.watch(needs)
}

var errCaughtUp = errors.New("the event was reached")

// pastEvents is a guard.Past.
func (x *exchange) pastEvents(before *envelope.Event, visit func([]byte)) error {
	task := tasklog.Task{Route: x.call.Route.Path, ID: string(before.TaskID)}
	_, err := x.tasks.Book.Walk(x.upstreamCtx, task, func(e *tasklog.Event) error {
		if e.Cursor == before.Cursor {
			return errCaughtUp
		}
		visit(e.Data)
		return x.upstreamCtx.Err()
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return cmp.Or(err, ledger.ErrUnknownCursor) // the history was rolled back meanwhile
}
