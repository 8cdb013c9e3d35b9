package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// endOfTerms lets the caller come again, and be served under the new ones.
var endOfTerms = &relay.End{Reason: envelope.ReasonExpired, Cause: errors.New("a reload changed the call's route, class or bindings, or protects its answer more")}

// pinConfig makes the call subject to review. A reload that came during its checks has passed it by.
func pinConfig(s *session, g *grant) *call.Fault {
	s.terms.Store(g)
	if end := s.review(); end != nil {
		return withdrawnFault(end)
	}
	return nil
}

// review returns nil unless a reload has overtaken the call, and would refuse it or serve it on stricter terms.
// It waits for nothing: the policy and the issuer are left to the recheck.
func (s *session) review() *relay.End {
	now, g := s.current.Load(), s.terms.Load()
	if now.number == s.admittedUnder || g == nil {
		return nil
	}
	if !slices.Contains(now.verifier.Authorities, g.call.Authority) {
		return access.Withdrawn(errors.New("the gateway no longer answers to the call's authority"))
	}
	if end := g.stillRegistered(now); end != nil {
		return end
	}
	again, fault := g.classifyUnder(now)
	if fault != nil {
		return access.Withdrawn(fmt.Errorf("a reload refuses the call: %s", fault.Message))
	}
	rules := now.guardOf(again.Route).For(again, bindingOf(again.Route).dialect(), g.trusted)
	if !decidedAlike(g.call, again) || again.Route.Encrypt && g.recipient == nil || !g.guard.Covers(rules) {
		return endOfTerms
	}
	return nil
}

func (g *grant) stillRegistered(now *snapshot) *relay.End {
	return g.shown.StillRegistered(now.config.Apps, now.config.Partners, g.call, g.peer, g.recipient)
}

// classifyUnder takes the request through another config, with what was found out about its caller and its tasks.
func (g *grant) classifyUnder(s *snapshot) (*call.Call, *call.Fault) {
	c, fault := g.call.Under(s.config.Routes)
	if fault != nil {
		return nil, fault
	}
	listed, fault := classify(s, *c, func(keeper *catalogue.Keeper, _ *call.Operation) (*catalogue.View, *call.Fault) {
		return keeper.WithoutPins(), nil
	})
	if listed.named = g.named; fault == nil {
		listed, fault = classifyTasks(s, listed)
	}
	return listed.call, fault
}

// decidedAlike reports whether two readings of a request put the same questions to the policy.
func decidedAlike(a, b *call.Call) bool {
	p, q := &a.Operation, &b.Operation
	return a.Route.Path == b.Route.Path && p.Name == q.Name && a.Listing.Class == b.Listing.Class && a.BoundLike(b) &&
		slices.Equal(p.Customers, q.Customers) && slices.Equal(p.Accounts, q.Accounts) && slices.Equal(p.Amounts, q.Amounts) && p.Currency == q.Currency
}
