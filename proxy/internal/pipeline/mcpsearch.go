package pipeline

import (
	"errors"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// This file is all that a route with search does differently. Its two tools end at decode: a call by name goes on as
// the call that it names, and a search as a list of tools. So no stage needs a rule for them, and none can be passed by.

func (s *snapshot) searches(c *call.Call) bool {
	return c.Route != nil && s.routes[c.Route.Path].finder != nil
}

// decode gives a request its one reading.
func (s *snapshot) decode(request *call.Admitted) (*call.Call, *call.Fault) {
	c, fault := call.Decode(request, s.config.Routes)
	if fault != nil || !s.searches(c) {
		return c, fault
	}
	if c.Operation.Tool == mcp.CallByName {
		header, body, malformed := mcp.Unwrap(c)
		if malformed != nil {
			return c, malformed
		}
		direct := c.WithHeader(header)
		direct.Body, direct.BodyDigest = body, sm3.Sum(body)
		c, fault = call.Decode(direct, s.config.Routes)
	}
	if fault == nil && c.Operation.Tool == mcp.SearchTools {
		c.Operation = mcp.AsSearch(&c.Operation)
	}
	return c, fault
}

// concealTool follows classify, and goes before its fault. On a route with search, a tool that
// a search would not show is refused as one that does not exist, whatever else is wrong with the call.
func concealTool(s *session, who *caller, listed classified) *call.Fault {
	c := listed.call
	if listed.catalogue == nil || c.Operation.Tool == "" || !s.searches(c) {
		return nil
	}
	sight, fault := s.sightOf(who, c, listed.catalogue)
	if fault != nil {
		return fault
	}
	fault, err := finder.Conceal(s.ctx, sight, c.Operation.Tool)
	if err != nil {
		return policyFault(err)
	}
	return fault
}

// mirrorArguments adds the Mcp-Param-* headers of a tool that no list has told the client of.
func mirrorArguments(s *session, listed classified) classified {
	if c := listed.call; c.Operation.Tool != "" && s.searches(c) {
		if header := mcp.WithMirrors(c, listed.catalogue.Definition(c.Operation.Tool)); header != nil {
			listed.call = new(*c)
			listed.call.Admitted = c.WithHeader(header)
		}
	}
	return listed
}

// shortlist returns what a search finds, or for a list, the gateway's two tools and those that are always listed.
// It asks for no new look at the upstreams, which would be made for every client that connects.
func (a *mcpCall) shortlist() (items []mcp.Item, fault *call.Fault) {
	if a.knowsNoTools() {
		a.keeper.Refresh(a.upstreamCtx)
	}
	if a.catalogue, fault = viewOrFault(a.keeper.Current(a.ctx, catalogue.Tools)); fault != nil {
		return nil, fault
	} else if a.call.Operation.Searches && a.knowsNoTools() {
		return nil, call.Unavailable("the upstream, which has listed no tools,", nil)
	}
	sight, fault := a.sightOf(a.caller, a.call, a.catalogue)
	if fault != nil {
		return nil, fault
	}
	sight.Verdicts = a.verdicts
	var names []string
	var err error
	if a.call.Operation.Searches {
		names, fault = a.search(sight)
	} else if names, err = finder.AlwaysListed(a.ctx, sight); err != nil {
		fault = policyFault(err)
	} else {
		items = append(items, mcp.SearchItems...)
	}
	for _, name := range names {
		if definition := a.catalogue.Definition(name); definition != nil {
			items = append(items, mcp.Item{Name: name, Definition: definition})
		}
	}
	return items, fault
}

// knowsNoTools is for a route without pins, whose calls wait for no poll. Its upstream may have started after the gateway.
func (a *mcpCall) knowsNoTools() bool {
	indexed, _ := a.routes[a.call.Route.Path].finder.Activity()
	return a.catalogue.PinFile == "" && indexed == 0
}

func (a *mcpCall) search(sight *finder.Sight) (names []string, _ *call.Fault) {
	query, limit, fault := mcp.ReadSearch(&a.call.Operation)
	if fault != nil {
		return nil, fault
	}
	path, began := a.call.Route.Path, time.Now()
	result, err := a.routes[path].finder.Search(a.upstreamCtx, sight, search.Request{Query: query, Limit: limit})
	switch {
	case errors.Is(err, search.ErrEmptyQuery), errors.Is(err, search.ErrLongQuery), errors.Is(err, search.ErrLimit):
		return nil, mcp.BadArguments("%v", err)
	case errors.As(err, new(finder.PolicyError)):
		return nil, policyFault(err)
	case err != nil:
		return nil, call.Unavailable("the search", err)
	}
	for _, failure := range result.Failures {
		a.logger().Warn("a search did without an endpoint", "endpoint", failure.Endpoint, "error", failure.Err)
		a.monitor.SearchedWithout(path, failure.Endpoint)
		a.notices, a.trail.outcome.Without = append(a.notices, failure.Note()), append(a.trail.outcome.Without, failure.Endpoint)
	}
	for _, hit := range result.Hits {
		names = append(names, hit.Name)
	}
	a.monitor.Searched(path, len(names), time.Since(began))
	return names, nil
}

// present gives a search its own form only now, so that the guard has seen the definitions as those of a list.
func (a *mcpCall) present(answer *relay.Answer) {
	if op := &a.call.Operation; op.Searches {
		answer.Body = mcp.Found(op.RPCID, answer.Body, a.notices)
	}
}
