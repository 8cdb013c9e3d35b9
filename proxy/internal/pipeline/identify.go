package pipeline

import (
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

// A caller is whom an app calls for, and how that was shown.
type caller struct {
	shown   *access.Credentials
	peer    peer.Peer
	scopes  []limits.Scope // of its rate limits
	session *revocation.Claim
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
	who := &caller{shown: shown, peer: client, scopes: s.identifier.Partners.Scopes(&c.Caller)}
	tool := c.Operation.Tool
	if s.searches(&c) { // concealTool refuses a revoked one
		tool = ""
	}
	if err = s.reauthorizer.Check(&c.Caller, tool); err == nil && s.config.Services.Assets != nil {
		who.session, err = s.checkSession(&c)
	}
	return &c, who, s.revocationFault(&c, err)
}

// checkSession holds back an agent that has loaded a revoked asset. It lets it reach the registry, which refuses all but a new session.
func (s *session) checkSession(c *call.Call) (*revocation.Claim, error) {
	var opened time.Time
	id := c.Header[asset.SessionHeader]
	if id != "" {
		if opened = s.config.Services.Assets.SessionKey.Opened(id, c.Caller.Principal); !opened.IsZero() {
			c.Session = id
		}
	}
	if c.Route != nil && c.Route.Service == call.Assets {
		return nil, nil
	}
	claim := &revocation.Claim{Caller: c.Caller.Principal, ID: id, Opened: opened}
	return claim, s.reauthorizer.CheckSession(claim)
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
