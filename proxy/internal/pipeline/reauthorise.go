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

// watch ends the session once it is no longer authorised.
func (s *session) watch(g *grant, needs []access.Need) *call.Fault {
	who := g.caller // and not the grant, which has the request
	recheck := func(ctx context.Context) error { return s.recheck(ctx, who) }
	w := &access.Watch{Asker: askerOf(g.call), Needs: needs, Tools: g.tools, Session: who.session, Review: s.endIfOvertaken, Recheck: recheck}
	w.Caller = &who.shown.Caller
	w.End = func(end *relay.End) {
		if s.withdraw(end); s.delivery.Load() != nil && s.upstreamCtx.Err() == nil {
			s.watchRecording(w)
		}
	}
	if g.recipient != nil {
		w.Recipient = g.recipient.ID().String()
	}
	stop, err := s.reauthorizer.Admit(w)
	if err == nil {
		s.hold(stop)
	}
	return s.revocationFault(s.trail.call, err)
}

// watchRecording follows a watch that has ended only the client's stream. The call goes on as a task does, until it is denied.
func (s *session) watchRecording(ended *access.Watch) {
	stop, err := s.reauthorizer.Admit(&access.Watch{
		Asker: ended.Asker, Needs: ended.Needs, Tools: ended.Tools, Recipient: ended.Recipient, Session: ended.Session, Review: ended.Review, Patient: true, End: s.withdraw,
	})
	if err != nil {
		s.withdraw(access.Withdrawn(err))
		return
	}
	context.AfterFunc(s.upstreamCtx, stop)
	_ = s.endIfOvertaken() // a reload may have come between the two watches
}

// endIfOvertaken spares no recording, which would go on under the old guard.
func (s *session) endIfOvertaken() *relay.End {
	end := s.review()
	if end != nil {
		s.withdrawn.CompareAndSwap(nil, end)
		s.cancelUpstream(end)
	}
	return end
}

// recheck holds a caller to the config in force, which may not be the one that admitted it.
func (s *session) recheck(ctx context.Context, who *caller) error {
	now := s.current.Load()
	if err := now.channel.Recheck(who.peer); errors.Is(err, peer.ErrStaleCRL) {
		return err
	} else if err != nil {
		return access.Withdrawn(err)
	}
	if g := s.terms.Load(); g != nil {
		if end := g.stillRegistered(now); end != nil { // a key's period may have run out
			return end
		}
	}
	return who.shown.Recheck(ctx, now.config.Partners)
}

func (s *session) withdraw(end *relay.End) {
	s.withdrawn.CompareAndSwap(nil, end)
	switch {
	case end.Reason == envelope.ReasonDenied:
		s.cancelUpstream(end)
		time.AfterFunc(denialGrace, s.hangUp)
	case s.delivery.Load() != nil && end != endOverdue: // its caller may come back, and be decided afresh
		s.wake()
	default:
		s.cancelUpstream(end)
	}
}

// hangUp keeps a slow reader from draining its buffers at leisure.
func (s *session) hangUp() {
	if s.stream.Load() != nil && s.ctx.Err() == nil {
		s.logger().Info("a denied stream did not take its end in time, and is cut")
		s.cancel(errClientLeft)
	}
}

// revocationFault explains why a call is not admitted.
func (s *snapshot) revocationFault(c *call.Call, err error) *call.Fault {
	revoked, isRevoked := errors.AsType[access.Revoked](err)
	switch {
	case err == nil:
		return nil
	case !isRevoked:
		return call.LedgerFault(err)
	case revoked.Kind == revocation.Token: // another may do
		return s.identifier.Challenge(c, &oauth.Error{Code: "invalid_token", Description: revoked.Error()})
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
