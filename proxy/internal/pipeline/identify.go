package pipeline

import (
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A caller is whom an app calls for, and how that was shown.
type caller struct {
	shown  *access.Credentials
	peer   peer.Peer
	scopes []limits.Scope // of its rate limits
}

// identify returns the call with its caller. It refuses a revoked caller, who then uses up no limit.
func identify(s *session, c call.Call, from peer.Arrival) (*call.Call, *caller, *call.Fault) {
	client, err := s.channel.Peer(from)
	if err != nil {
		return nil, nil, peer.Fault(err)
	}
	shown, fault := s.credentials(&c, client)
	if fault != nil {
		return nil, nil, fault
	}
	c.Caller, s.trail.call = shown.Caller, &c
	who := &caller{shown, client, s.identifier.Partners.Scopes(&c.Caller)}
	tool := c.Operation.Tool
	if s.searches(&c) { // concealTool refuses a revoked one
		tool = ""
	}
	return &c, who, s.revocationFault(s.reauthorizer.Check(&c.Caller, tool))
}

// chargeRate counts the call against its app's and its subject's rate.
func chargeRate(s *session, who *caller) *call.Fault {
	err := s.limiter.Spend(s.ctx, who.scopes)
	s.trail.metered = err == nil
	return limitFault(err)
}

// reserveStream comes before forwarding, for any call that the upstream may answer with a stream.
func reserveStream(s *session, g *grant) *call.Fault {
	if g.call.Operation.AnswersWhole {
		return nil
	}
	release, err := s.limiter.Stream(s.ctx, g.scopes)
	if err == nil {
		s.answering = append(s.answering, release)
	}
	return limitFault(err)
}

func limitFault(err error) *call.Fault {
	if exceeded, ok := errors.AsType[*limits.Exceeded](err); ok {
		return call.Faultf(http.StatusTooManyRequests, "over_limit", "%v", exceeded).RetryAfter(exceeded.RetryAfter)
	} else if err != nil {
		return call.LedgerFault(err)
	}
	return nil
}
