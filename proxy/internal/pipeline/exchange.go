package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

var errClientLeft = errors.New("the client left")

// An exchange is one authenticated request and its answer.
type exchange struct {
	*snapshot
	http    *http1.Request // nil once the handler has returned
	call    *call.Call
	binding binding

	client peer.Peer
	shown  *access.Credentials
	scopes []limits.Scope

	catalogue *catalogue.View // nil if the route has none
	named     access.Named
	load      access.Load // of the tasks that were read

	madeUpContext bool // so the upstream gets it under the caller's name

	accounts  []string            // of a task that the call begins or continues
	tools     []string            // whose revocation ends the call
	cutDown   bool                // the caller may not have artifacts
	guard     *guard.Guard        // nil if no rule applies
	recipient *envelope.PublicKey // nil for plaintext
	trusted   bool                // the recipient may have what the guard would mask
	settled   atomic.Bool         // from then on, other goroutines may read the call, its guard and its recipient
	withdrawn atomic.Pointer[relay.End]

	ending  a2a.State // of a task that had ended before the call
	round   round
	intent  *idempotency.Intent // nil without a key
	prepaid bool                // by an earlier round of the call
	charge  *totals.Charge      // nil without amounts
	held    []func()            // each gives up a watch or a place
	trail   trail
	trace   *tracing.Call // nil while tracing is off
	streams atomic.Bool   // and so outlives the handler

	// ctx ends when nobody waits for the answer. upstreamCtx ends then too, or
	// earlier with a *relay.End, which the client is still to be told.
	ctx, upstreamCtx       context.Context
	cancel, cancelUpstream context.CancelCauseFunc
}

// begin starts an exchange, which must be finished.
func (e *snapshot) begin(r *http1.Request, c *call.Call, in intake) *exchange {
	x := &exchange{snapshot: e, http: r, call: c, binding: bindingOf(c.Route)}
	x.ctx, x.cancel = context.WithCancelCause(memory.With(context.Background(), in.hold))
	x.upstreamCtx, x.cancelUpstream = context.WithCancelCause(x.ctx)
	if x.held = append(x.held, in.hold.Share().Release, x.endWhenOverdue()); !in.unread {
		x.held = append(x.held, r.Conn.Watch(func() { x.cancel(errClientLeft) }))
	}
	return x
}

func (x *exchange) finish() {
	x.account()
	x.cancel(nil)
	x.intent.Abandon() // unless it has a result
	for _, release := range x.held {
		release()
	}
}

func (x *exchange) head(status int, headers map[string]string) envelope.Head {
	return envelope.Head{AppID: x.call.AppID, RequestDigest: x.call.Digest, Status: status, Headers: headers}
}

// logger names the exchange by its request digest, which the partner knows too.
func (x *exchange) logger() *slog.Logger {
	log := x.log.With("request", x.call.Digest, "app", x.call.AppID)
	if x.trace != nil {
		log = log.With("trace", x.trace.ID())
	}
	if x.call.Route != nil {
		log = log.With("route", x.call.Route.Path, "operation", x.call.Operation.Name)
	}
	return log
}
