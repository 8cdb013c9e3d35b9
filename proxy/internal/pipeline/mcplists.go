package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const toolsInPage = 500

var faultStaleCursor = call.Faultf(http.StatusBadRequest, mcp.CodeBadArguments, "the cursor is not from this list as it now stands; start again without one")

// list answers an MCP list with what this caller could use.
func (a *mcpCall) list(list mcp.List) (*relay.Answer, *call.Fault) {
	if list.UsedBy == mcp.CallTool && a.searches(a.call) {
		items, fault := a.shortlist()
		return a.show(list, items, lastPage().JSON(), fault)
	}
	var items []mcp.Item
	var result []byte
	fault := a.lookAgain()
	switch {
	case fault != nil:
	case a.catalogue != nil && a.catalogue.Closed && list.UsedBy == mcp.CallTool:
		items, result, fault = a.pageOfCatalogue()
	case onlyTools(a.call.Route, a.catalogue), list.UsedBy != mcp.CallTool && hides(a.call, ""):
		result = lastPage().JSON()
	case a.call.Route.Gathers():
		items, result, fault = a.pageOfServers()
	default:
		answer, fault := a.forwardWhole()
		if fault != nil {
			return nil, fault
		}
		members, err := jsonscan.Pick(answer.Body, "result")
		if answer.Status >= http.StatusBadRequest && (err != nil || members[0] == nil) {
			return answer, nil
		} else if err != nil || !json.Valid(answer.Body) {
			return nil, upstream.Fault(errors.New("the answer to a list is not a JSON-RPC response"))
		} else if result = members[0]; result == nil {
			return answer, nil
		} else if items, err = list.Items(result); err != nil {
			return nil, upstream.Fault(err)
		}
		items = a.asPinned(items)
	}
	if fault == nil {
		items, fault = a.usable(list.UsedBy, items)
	}
	return a.show(list, items, result, fault)
}

// show answers with the items and the rest of a result, unless there is a fault.
func (a *mcpCall) show(list mcp.List, items []mcp.Item, result []byte, fault *call.Fault) (*relay.Answer, *call.Fault) {
	if fault != nil {
		return nil, fault
	}
	names := mcp.Names(items)
	if a.trail.listed(names); a.call.Operation.Searches {
		a.trail.outcome.Listed.Found = names
	}
	headers := map[string]string{"content-type": "application/json", "cache-control": "private, no-cache"}
	return &relay.Answer{Status: http.StatusOK, Headers: headers, Body: list.Private(a.call.Operation.RPCID, items, result)}, nil
}

// lookAgain has a list show how the upstream stands now, and not at the last poll.
func (a *mcpCall) lookAgain() (fault *call.Fault) {
	if a.catalogue == nil {
		return nil
	}
	a.keeper.Refresh(a.upstreamCtx)
	kind, pinned := catalogue.KindListedBy(a.call.Operation.Name)
	if !pinned { // resources may come from templates
		kind = catalogue.Templates
	}
	a.catalogue, fault = viewOrFault(a.keeper.Current(a.ctx, kind))
	return fault
}

// asPinned leaves out what the pins keep out of a list of the upstream's, and has what differs refused from here on.
func (a *mcpCall) asPinned(items []mcp.Item) []mcp.Item {
	if a.catalogue == nil {
		return items
	}
	kind, pinned := catalogue.KindListedBy(a.call.Operation.Name)
	if !pinned {
		return slices.DeleteFunc(items, func(item mcp.Item) bool { return a.catalogue.CheckURI(item.Name) != nil })
	}
	a.keeper.Observe(a.ctx, kind, items)
	return slices.DeleteFunc(items, func(item mcp.Item) bool { return !a.catalogue.Shows(kind, item) })
}

func lastPage() call.Object { return call.Object{"resultType": "complete", "ttlMs": 0} }

// pageOfCatalogue lists from the pins, so the cost is that of the caller's tools, and not of all the upstream's.
// Its cursor is a position, since a name might be one that is hidden.
func (a *mcpCall) pageOfCatalogue() (items []mcp.Item, result []byte, _ *call.Fault) {
	names, from := a.catalogue.Narrow(&a.call.Caller), 0
	if cursor := jsonscan.Get(a.call.Body, "params", "cursor"); cursor != nil && string(cursor) != "null" {
		position, current := strings.CutPrefix(string(jsonscan.Text(cursor)), a.catalogue.Version+"-")
		if from, _ = strconv.Atoi(position); !current || from < 1 || from >= len(names) {
			return nil, nil, faultStaleCursor
		}
	}
	page, to := lastPage(), min(from+toolsInPage, len(names))
	if to < len(names) {
		page["nextCursor"] = fmt.Sprint(a.catalogue.Version, "-", to)
	}
	for _, name := range names[from:to] {
		if definition := a.catalogue.Definition(name); definition != nil {
			items = append(items, mcp.Item{Name: name, Definition: definition})
		}
	}
	return items, page.JSON(), nil
}

// pageOfServers lists what gathered servers offered at their latest polls, so that it waits for none of them. They have no resources.
func (a *mcpCall) pageOfServers() (items []mcp.Item, result []byte, _ *call.Fault) {
	page, form := lastPage(), a.catalogue.Version+"-%d-%d"
	kind, pinned := catalogue.KindListedBy(a.call.Operation.Name)
	if !pinned {
		return nil, page.JSON(), nil
	}
	var from catalogue.Place
	if cursor := jsonscan.Get(a.call.Body, "params", "cursor"); cursor != nil && string(cursor) != "null" {
		if _, err := fmt.Sscanf(string(jsonscan.Text(cursor)), form, &from.Server, &from.Offset); err != nil || min(from.Server, from.Offset) < 0 {
			return nil, nil, faultStaleCursor
		}
	}
	items, next := a.catalogue.Page(kind, from, toolsInPage)
	if next != nil {
		page["nextCursor"] = fmt.Sprintf(form, next.Server, next.Offset)
	}
	return items, page.JSON(), nil
}

// forwardWhole takes the response out of a stream, and leaves the notifications.
func (a *mcpCall) forwardWhole() (*relay.Answer, *call.Fault) {
	deadline := time.Now().Add(a.limits.UpstreamTimeout.Duration)
	answer, fault := a.forward(a.upstreamCtx)
	if fault != nil || answer.Source == nil {
		return answer, fault
	}
	defer answer.Source.Close()
	late := &relay.End{Reason: envelope.ReasonUpstreamError, Cause: os.ErrDeadlineExceeded}
	defer time.AfterFunc(time.Until(deadline), func() { a.cancelUpstream(late) }).Stop()
	whole := &relay.Answer{Status: answer.Status, Headers: map[string]string{"content-type": "application/json"}}
	for next := relay.Awaiting(a.upstreamCtx, answer.Source); ; {
		switch event, end := next(); {
		case end == relay.Complete:
			return whole, nil
		case end == late:
			return nil, upstream.Fault(late.Cause)
		case end != nil:
			return nil, upstream.Fault(end)
		default:
			whole.Body = append(whole.Body[:0], event.Data...)
		}
	}
}

// usable keeps the items that the checks of a call would let through.
func (a *mcpCall) usable(method string, items []mcp.Item) ([]mcp.Item, *call.Fault) {
	sight, fault := a.sightOf(a.caller, a.call, a.catalogue)
	if fault != nil {
		return nil, fault
	}
	refusals, err := sight.Refusals(a.ctx, method, mcp.Names(items))
	if err != nil {
		return nil, policyFault(err)
	}
	return finder.Unrefused(items, refusals), nil
}

func (s *session) sightOf(who *caller, c *call.Call, view *catalogue.View) (*finder.Sight, *call.Fault) {
	revoked, err := s.reauthorizer.Revocations.Current()
	if err != nil {
		return nil, call.LedgerFault(err)
	}
	return &finder.Sight{
		Caller: &c.Caller, Service: who.shown.Service, Partner: s.config.Gateway.Partners[c.App.ID],
		Route: c.Route, Catalogue: view, Revoked: revoked, Policy: s.policy, Searched: s.searches(c),
	}, nil
}
