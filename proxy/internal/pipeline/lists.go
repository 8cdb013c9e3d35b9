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
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const toolsInPage = 500

// list answers an MCP list with what this caller could use.
func (x *exchange) list(list mcp.List) (*relay.Answer, *call.Fault) {
	var items []mcp.Item
	var result []byte
	fault := x.lookAgain()
	switch {
	case fault != nil:
	case x.catalogue != nil && x.catalogue.Closed && list.UsedBy == mcp.CallTool:
		items, result, fault = x.pageOfCatalogue()
	case x.onlyTools():
		result = lastPage().JSON()
	default:
		answer, fault := x.forwardWhole()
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
		items = x.asPinned(items)
	}
	if fault == nil {
		items, fault = x.usable(list.UsedBy, items)
	}
	if fault != nil {
		return nil, fault
	}
	x.trail.listed(mcp.Names(items))
	headers := map[string]string{"content-type": "application/json", "cache-control": "private, no-cache"}
	return &relay.Answer{Status: http.StatusOK, Headers: headers, Body: list.Private(x.call.Operation.RPCID, items, result)}, nil
}

// lookAgain has a list show how the upstream stands now, and not at the last poll.
func (x *exchange) lookAgain() *call.Fault {
	if x.catalogue == nil {
		return nil
	}
	x.keeper().Refresh(x.upstreamCtx)
	kind, pinned := catalogue.KindListedBy(x.call.Operation.Name)
	if !pinned { // resources may come from templates
		kind = catalogue.Templates
	}
	return x.viewCatalogue(kind)
}

// asPinned leaves out what the pins keep out of a list of the upstream's, and has what differs refused from here on.
func (x *exchange) asPinned(items []mcp.Item) []mcp.Item {
	if x.catalogue == nil {
		return items
	}
	kind, pinned := catalogue.KindListedBy(x.call.Operation.Name)
	if !pinned {
		return slices.DeleteFunc(items, func(item mcp.Item) bool { return x.catalogue.CheckURI(item.Name) != nil })
	}
	x.keeper().Observe(x.ctx, kind, items)
	return slices.DeleteFunc(items, func(item mcp.Item) bool { return !x.catalogue.Shows(kind, item) })
}

func lastPage() call.Object { return call.Object{"resultType": "complete", "ttlMs": 0} }

// pageOfCatalogue lists from the pins, so the cost is that of the caller's tools, and not of all the upstream's.
// Its cursor is a position, since a name might be one that is hidden.
func (x *exchange) pageOfCatalogue() (items []mcp.Item, result []byte, _ *call.Fault) {
	names, from := x.catalogue.Classes.Narrow(&x.call.Caller), 0
	if cursor := jsonscan.Get(x.call.Body, "params", "cursor"); cursor != nil && string(cursor) != "null" {
		position, current := strings.CutPrefix(string(jsonscan.Text(cursor)), x.catalogue.Version+"-")
		if from, _ = strconv.Atoi(position); !current || from < 1 || from >= len(names) {
			return nil, nil, call.Faultf(http.StatusBadRequest, mcp.CodeBadArguments, "the cursor is not from this list as it now stands; start again without one")
		}
	}
	page, to := lastPage(), min(from+toolsInPage, len(names))
	if to < len(names) {
		page["nextCursor"] = fmt.Sprint(x.catalogue.Version, "-", to)
	}
	for _, name := range names[from:to] {
		if pin := x.catalogue.Find(name).Pin; pin != nil {
			items = append(items, mcp.Item{Name: name, Definition: pin.Definition})
		}
	}
	return items, page.JSON(), nil
}

// forwardWhole takes the response out of a stream, and leaves the notifications.
func (x *exchange) forwardWhole() (*relay.Answer, *call.Fault) {
	deadline := time.Now().Add(x.limits.UpstreamTimeout.Duration)
	answer, fault := x.forward(x.upstreamCtx)
	if fault != nil || answer.Source == nil {
		return answer, fault
	}
	defer answer.Source.Close()
	late := &relay.End{Reason: envelope.ReasonUpstreamError, Cause: os.ErrDeadlineExceeded}
	defer time.AfterFunc(time.Until(deadline), func() { x.cancelUpstream(late) }).Stop()
	whole := &relay.Answer{Status: answer.Status, Headers: map[string]string{"content-type": "application/json"}}
	for {
		switch event, end := answer.Source.Next(true); {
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
func (x *exchange) usable(method string, items []mcp.Item) ([]mcp.Item, *call.Fault) {
	byClass := map[call.Class][]int{}
	for i, item := range items {
		if class, offered := x.offers(method, item); offered {
			byClass[class] = append(byClass[class], i)
		}
	}
	var allowed []int
	for class, indexes := range byClass {
		needs, asker := make([][]access.Need, len(indexes)), x.asker()
		for n, i := range indexes {
			needs[n] = access.ToUse(method, items[i].Name)
		}
		asker.Operation, asker.Class = method, class
		denials, fault := x.askAs(asker, needs...)
		if fault != nil {
			return nil, fault
		}
		for n, i := range indexes {
			if denials[n] == nil {
				allowed = append(allowed, i)
			}
		}
	}
	slices.Sort(allowed)
	for n, i := range allowed {
		items[n] = items[i]
	}
	return items[:len(allowed)], nil
}

func (x *exchange) offers(method string, item mcp.Item) (call.Class, bool) {
	c := x.call
	switch service := x.shown.Service; {
	case service != nil && !service.Operations.Allow(c.Route.Path, call.Operation{Name: method, Resource: item.Name}):
		return call.Class{}, false
	case method != mcp.CallTool:
		return c.Route.Class, true
	case x.reauthorizer.Check(&c.Caller, item.Name) != nil:
		return call.Class{}, false
	case x.catalogue == nil:
		return c.Route.Class, true
	}
	return x.catalogue.Find(item.Name).Class, x.catalogue.Check(item.Name, &c.Caller) == nil
}
