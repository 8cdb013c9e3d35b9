package finder

import (
	"context"
	"net/http"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

// askedAtOnce keeps a caller with very many tools within the budget of one decision.
const askedAtOnce = 5000

// The refusals that a call gets too.
var (
	FaultNotGranted   = call.Faultf(http.StatusForbidden, call.CodeDenied, "this operation is not in the service principal's grant")
	FaultSoftwareKeys = call.Faultf(http.StatusForbidden, "software_keys", "this app's keys are in software, so it may make only calls that are classed A1 and L1")

	faultRevoked = call.Faultf(http.StatusForbidden, "revoked", "this tool is revoked")
	faultPolicy  = call.Faultf(http.StatusForbidden, call.CodeDenied, "the policy does not allow this")
)

// A Sight tells which of an MCP route's tools, prompts and resources one caller could use, whatever the arguments.
// A list, a search and the explanation of one all go by it.
type Sight struct {
	Caller  *identity.Caller
	Service *settings.Service // nil for a user
	Partner *settings.Partner

	Route     *call.Route
	Catalogue *catalogue.View // nil if the route has none
	Revoked   revocation.List
	Policy    policy.PDP
	// Searched says that the route has search, and so no tool that a search could not return.
	Searched bool
	// Verdicts may be nil. With them, a refusal by the policy does not name its rules.
	Verdicts *Verdicts
}

// Refusals returns, for each name, why the caller could not use it by that method, or nil.
func (s *Sight) Refusals(ctx context.Context, method string, names []string) ([]*call.Fault, error) {
	refusals, byClass := make([]*call.Fault, len(names)), map[call.Class][]int{}
	for i, name := range names {
		class, fault := s.check(method, name)
		if refusals[i] = fault; fault == nil {
			byClass[class] = append(byClass[class], i)
		}
	}
	if err := s.askPolicy(ctx, method, names, byClass, refusals); err != nil {
		return nil, err
	}
	return refusals, nil
}

// Usable returns the tools that the caller could call on a route with search, among those of the entries that are wanted.
// Only the catalogue's part is kept from one call to the next. Grants and revocations are read each time.
func (s *Sight) Usable(ctx context.Context, wanted func(*catalogue.Entry) bool) ([]string, error) {
	var tools []string
	byClass := map[call.Class][]int{}
	for _, group := range s.Catalogue.Groups(s.Caller) {
		if !wanted(group.Entry) {
			continue
		}
		places := slices.Grow(byClass[group.Class], len(group.Admitted))
		tools = slices.Grow(tools, len(group.Admitted))
		for _, name := range group.Admitted {
			if s.checkCaller(mcp.CallTool, name, group.Class) == nil {
				places, tools = append(places, len(tools)), append(tools, name)
			}
		}
		byClass[group.Class] = places
	}
	refusals := make([]*call.Fault, len(tools))
	if err := s.askPolicy(ctx, mcp.CallTool, tools, byClass, refusals); err != nil {
		return nil, err
	}
	return Unrefused(tools, refusals), nil
}

// askPolicy sets the refusals at those places whose names the policy denies.
func (s *Sight) askPolicy(ctx context.Context, method string, names []string, byClass map[call.Class][]int, refusals []*call.Fault) error {
	for class, all := range byClass {
		asker := access.Asker{Caller: s.Caller, Route: s.Route.Path, Operation: method, Class: class}
		for places := range slices.Chunk(all, askedAtOnce) {
			if err := s.Verdicts.ask(ctx, s.Policy, question{asker, names, places}, refusals); err != nil {
				return err
			}
		}
	}
	return nil
}

// check makes all but the policy's, and returns the class under which that is asked.
func (s *Sight) check(method, name string) (class call.Class, fault *call.Fault) {
	class, isTool := s.Route.Class, method == mcp.CallTool
	if isTool && s.Catalogue != nil {
		class, fault = s.Catalogue.Find(name).Class, s.Catalogue.Check(name, s.Caller)
	}
	switch {
	case fault != nil:
		return class, fault
	case isTool && s.Searched && !s.Catalogue.Admits(name):
		return class, catalogue.FaultUnknownTool
	}
	return class, s.checkCaller(method, name, class)
}

// checkCaller makes those that need nothing of the catalogue but the class.
func (s *Sight) checkCaller(method, name string, class call.Class) *call.Fault {
	switch isTool := method == mcp.CallTool; {
	case isTool && s.Searched && mcp.IsSearchTool(name):
		return catalogue.FaultUnknownTool
	case s.Service != nil && !s.Service.Operations.Allow(s.Route.Path, call.Operation{Name: method, Resource: name}):
		return FaultNotGranted
	case isTool && s.Caller.Unsigned && !s.Route.Open.Has(name):
		return call.FaultNotOpen
	case isTool && s.revokes(name):
		return faultRevoked
	case s.Partner.PublicOnly() && class != call.OpenClass:
		return FaultSoftwareKeys
	}
	return nil
}

func (s *Sight) revokes(tool string) bool {
	_, revoked := s.Revoked.Match([]revocation.Target{{Kind: revocation.Tool, ID: tool, App: s.Caller.App}})
	return revoked
}

// Unrefused keeps the items that have no refusal. It reuses the slice.
func Unrefused[Item any](items []Item, refusals []*call.Fault) []Item {
	kept := items[:0]
	for i, refusal := range refusals {
		if refusal == nil {
			kept = append(kept, items[i])
		}
	}
	return kept
}
