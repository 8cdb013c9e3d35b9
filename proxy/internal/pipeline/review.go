package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// endOfTerms lets the caller come again, and be served under the new ones.
var endOfTerms = &relay.End{Reason: envelope.ReasonExpired, Cause: errors.New("a reload changed the call's route, class or bindings, or protects its answer more")}

// pinConfig makes the call subject to review. A reload that came during its checks has passed it by.
func (x *exchange) pinConfig() *call.Fault {
	x.settled.Store(true)
	if end := x.review(); end != nil {
		return withdrawnFault(end)
	}
	return nil
}

// review returns nil unless a reload has overtaken the call, and would refuse it or serve it on stricter terms.
// It waits for nothing: the policy and the issuer are left to the recheck.
func (x *exchange) review() *relay.End {
	now := x.current.Load()
	if now == x.snapshot || !x.settled.Load() {
		return nil
	}
	if !slices.Contains(now.verifier.Authorities, x.call.Authority) {
		return access.Withdrawn(errors.New("the gateway no longer answers to the call's authority"))
	}
	if end := x.stillRegistered(now); end != nil {
		return end
	}
	again, fault := x.classifyUnder(now)
	if fault != nil {
		return access.Withdrawn(fmt.Errorf("a reload refuses the call: %s", fault.Message))
	}
	policy := now.guardOf(again.Route)
	if !decidedAlike(x.call, again) || again.Route.Encrypt && x.recipient == nil || !x.guard.Covers(policy.For(again, bindingOf(again.Route).dialect(), x.trusted)) {
		return endOfTerms
	}
	return nil
}

func (x *exchange) stillRegistered(now *snapshot) *relay.End {
	return x.shown.StillRegistered(now.config.Apps, now.config.Partners, x.call, x.client, x.recipient)
}

// classifyUnder takes the request through those checks of another snapshot that rest on its config alone.
func (x *exchange) classifyUnder(e *snapshot) (*call.Call, *call.Fault) {
	c, fault := call.Decode(x.call.Admitted, e.routes)
	if fault != nil {
		return nil, fault
	}
	c.Caller = x.call.Caller
	again := &exchange{snapshot: e, call: c, binding: bindingOf(c.Route), named: x.named}
	if keeper := e.catalogues[c.Route.Path]; keeper != nil {
		again.catalogue = keeper.WithoutPins()
	}
	return c, firstFault(again.classify, again.classifyTasks, again.checkCurrency)
}

// decidedAlike reports whether two readings of a request put the same questions to the policy.
func decidedAlike(a, b *call.Call) bool {
	p, q := &a.Operation, &b.Operation
	return a.Route.Path == b.Route.Path && p.Name == q.Name && a.Listing.Class == b.Listing.Class &&
		slices.Equal(p.Customers, q.Customers) && slices.Equal(p.Accounts, q.Accounts) && slices.Equal(p.Amounts, q.Amounts) && p.Currency == q.Currency
}
