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
	for class, all := range byClass {
		asker := access.Asker{Caller: s.Caller, Route: s.Route.Path, Operation: method, Class: class}
		for places := range slices.Chunk(all, askedAtOnce) {
			if err := s.Verdicts.ask(ctx, s.Policy, question{asker, names, places}, refusals); err != nil {
				return nil, err
			}
		}
	}
	return refusals, nil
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
	case isTool && s.Searched && (!s.Catalogue.Admits(name) || mcp.IsSearchTool(name)):
		return class, catalogue.FaultUnknownTool
	case s.Service != nil && !s.Service.Operations.Allow(s.Route.Path, call.Operation{Name: method, Resource: name}):
		return class, FaultNotGranted
	case isTool && s.Caller.Unsigned && !s.Route.Open.Has(name):
		return class, call.FaultNotOpen
	case isTool && s.revokes(name):
		return class, faultRevoked
	case s.Partner.PublicOnly() && class != call.OpenClass:
		return class, FaultSoftwareKeys
	}
	return class, nil
}

func (s *Sight) revokes(tool string) bool {
	_, revoked := s.Revoked.Match([]revocation.Target{{Kind: revocation.Tool, ID: tool, App: s.Caller.App}})
	return revoked
}

// Usable keeps the tools that the caller could call. It reuses the slice.
func (s *Sight) Usable(ctx context.Context, tools []string) ([]string, error) {
	refusals, err := s.Refusals(ctx, mcp.CallTool, tools)
	return Unrefused(tools, refusals), err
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
