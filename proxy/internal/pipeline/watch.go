package pipeline

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// denialGrace is how long a denied stream may take to deliver what was already sealed.
const denialGrace = 500 * time.Millisecond

// watch ends the exchange once it is no longer authorised.
func (x *exchange) watch(needs []access.Need) *call.Fault {
	w := &access.Watch{Asker: x.asker(), Needs: needs, Tools: x.tools, Review: x.review, Recheck: x.recheck, End: x.withdraw}
	if x.recipient != nil {
		w.Recipient = x.recipient.ID().String()
	}
	stop, err := x.reauthorizer.Admit(w)
	if err == nil {
		x.held = append(x.held, stop)
	}
	return x.revocationFault(err)
}

// recheck holds a call to the config in force, which may not be the one that admitted it.
func (x *exchange) recheck(ctx context.Context) error {
	now := x.current.Load()
	if err := now.channel.Recheck(x.client); errors.Is(err, peer.ErrStaleCRL) {
		return err
	} else if err != nil {
		return access.Withdrawn(err)
	}
	if x.settled.Load() {
		if end := x.stillRegistered(now); end != nil { // a key's period may have run out
			return end
		}
	}
	return x.shown.Recheck(ctx, now.config.Partners)
}

func (x *exchange) withdraw(end *relay.End) {
	x.withdrawn.CompareAndSwap(nil, end)
	if x.cancelUpstream(end); end.Reason == envelope.ReasonDenied {
		time.AfterFunc(denialGrace, x.hangUp)
	}
}

// hangUp keeps a slow reader from draining its buffers at leisure.
func (x *exchange) hangUp() {
	if x.streams.Load() && x.ctx.Err() == nil {
		x.logger().Info("a denied stream did not take its end in time, and is cut")
		x.cancel(errClientLeft)
	}
}

// revocationFault explains a refusal at the door.
func (x *exchange) revocationFault(err error) *call.Fault {
	revoked, isRevoked := errors.AsType[access.Revoked](err)
	switch {
	case err == nil:
		return nil
	case !isRevoked:
		return call.LedgerFault(err)
	case revoked.Kind == revocation.Token: // another may do
		return x.identifier.Challenge(x.call, &oauth.Error{Code: "invalid_token", Description: revoked.Error()})
	}
	return call.Faultf(http.StatusForbidden, "revoked", "%v", revoked)
}

// withdrawnFault explains a call that lost its authority on the way. It is never
// a challenge, since the upstream may have acted, and a client would send it again.
func withdrawnFault(end *relay.End) *call.Fault {
	if end == endOverdue {
		return call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "%v, and the upstream may have acted", end.Cause).RetryAfter(time.Second)
	}
	switch end.Reason {
	case envelope.ReasonDenied:
		return denied(end.Cause)
	case envelope.ReasonExpired:
		return call.Faultf(http.StatusForbidden, call.CodeExpired, "the caller's credentials, or the terms of the call, expired before the answer came")
	}
	return call.Unavailable("the check of the caller's authority", end.Cause)
}
