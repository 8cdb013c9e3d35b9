package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// mcpBinding serves MCP.
type mcpBinding struct {
	refusing
	rules mcp.Protocol
}

func (b mcpBinding) classify(x *exchange) *call.Fault {
	if origin, sent := x.call.Header["origin"]; sent && !b.rules.Origins.Allow(origin) {
		return call.Faultf(http.StatusForbidden, "bad_origin", "this Origin is not among the route's origins")
	}
	if x.call.Listing.Tool = x.call.Operation.Tool; x.catalogues[x.call.Route.Path] == nil {
		return nil
	}
	return x.consultCatalogue()
}

func (mcpBinding) needs(c *call.Call, named access.Named) access.Needs {
	return access.NeedsOfMCP(c, named)
}

// unknownTask is no 404, which MCP's clients take for a lost session.
func (mcpBinding) unknownTask() *call.Fault { return call.UnknownTask(http.StatusBadRequest) }

func (mcpBinding) resource(c *call.Call) (kind, id string) {
	switch op := &c.Operation; op.Name {
	case mcp.GetPrompt:
		return "prompt", op.Resource
	case mcp.ReadResource:
		return "uri", audit.Locator(op.Resource)
	}
	return "", ""
}

// answer does not outlast its caller even with a key, since in MCP leaving cancels.
func (b mcpBinding) answer(x *exchange) (*relay.Answer, *call.Fault) {
	name := x.call.Operation.Name
	if list, lists := mcp.Lists[name]; lists {
		return x.list(list)
	}
	if fault := firstFault(x.confirmPins, x.takeRound); fault != nil {
		x.unsent()
		return nil, fault
	}
	answer, fault := x.forward(x.upstreamCtx)
	switch {
	case fault != nil:
	case name == mcp.Listen && answer.Source != nil:
		answer.Source = x.listen(answer.Source, b.rules)
	case name == mcp.Discover && answer.Source != nil:
		answer.Source = discovery{answer.Source, x}
	case name == mcp.Discover && answer.Status < http.StatusBadRequest:
		if answer.Body = x.discovered(answer.Body); answer.Body == nil {
			return nil, upstream.Fault(errors.New("the answer to a discovery is not a JSON-RPC response"))
		}
	}
	return answer, fault
}

func (mcpBinding) stream(x *exchange, _ *upstream.Response, result idempotency.Result) (relay.Last, *call.Fault) {
	keeper := x.keeper()
	return func(data []byte) (bool, *relay.End) {
		if !mcp.Answers(data, x.call.Operation.RPCID) {
			if keeper != nil {
				keeper.Hear(data)
			}
			if mcp.IsResult(data) { // it would pass by all that conclude checks
				return false, relay.EndOf(upstream.Fault(errors.New("the stream has a result under another id than the request's")))
			}
			if len(x.named.Tasks) > 0 {
				if fault := x.checkResult(data); fault != nil {
					return false, relay.EndOf(fault)
				}
			}
			return false, nil
		}
		result.Event, result.Body = new(""), data
		if fault := x.conclude(result); fault != nil {
			return false, relay.EndOf(fault)
		}
		return true, nil
	}, nil
}

func (mcpBinding) conclude(x *exchange, result *idempotency.Result) *call.Fault {
	if result.Status < http.StatusMultipleChoices {
		if fault := x.checkResult(result.Body); fault != nil {
			return fault
		}
	}
	if x.call.Operation.Name == mcp.GetTask {
		x.noteEnd(result.Body)
	}
	if fault := x.settleRound(result.Body); fault != nil || x.call.Operation.Name != mcp.CallTool {
		return fault
	}
	if id, created := mcp.CreatedTask(result.Body); created {
		result.Task = id
		return x.secureTask(id)
	}
	return nil
}

// secureTask gives the task that a tool call made to its caller.
func (x *exchange) secureTask(id string) *call.Fault {
	if !call.ValidID(id) {
		return upstream.Fault(errors.New("the result names no task by an ID that can be kept"))
	}
	x.give("", id)
	c := x.call
	entry := owners.Entry{Owner: c.Caller.Principal, Caller: c.Caller, Accounts: x.accounts, Bound: access.Bound(&c.Operation), Tool: c.Operation.Tool}
	err := x.owners.Secure(context.WithoutCancel(x.ctx), owners.Task(c.Route.Path, id), entry)
	if errors.Is(err, owners.ErrNotOwner) {
		return upstream.Fault(errors.New("the result is about another caller's task"))
	} else if err != nil {
		return call.LedgerFault(err)
	}
	if errors.As(x.reauthorizer.Check(&c.Caller, c.Operation.Tool), new(access.Revoked)) { // the sweep may have passed
		x.recaller.Recall(tasklog.Task{Route: c.Route.Path, ID: id})
	}
	if !c.Operation.TakesTasks { // some clients would take it for an empty success
		return upstream.Fault(errors.New("the result is a task, for a client that did not opt in to one"))
	}
	return nil
}

func (mcpBinding) replay(x *exchange, first *idempotency.Result) (*relay.Answer, *call.Fault) {
	answer, response := &relay.Answer{Status: first.Status, Headers: first.Headers}, mcp.Readdress(first.Body, x.call.Operation.RPCID)
	if first.Event == nil {
		answer.Body = response
	} else {
		answer.Source = relay.Lone(sse.Event{Type: []byte(*first.Event), Data: response}, relay.Complete)
	}
	return answer, nil
}

func (mcpBinding) dialect() *guard.Dialect { return guard.MCP }

func (mcpBinding) cancel(ctx context.Context, order tasks.Order) error { return order.CancelMCP(ctx) }

// discovered returns what a caller is shown of a response to server/discover.
// Instructions reach the model and have no pin, so a route with pins withholds them.
func (x *exchange) discovered(response []byte) []byte {
	if response = mcp.PinVersion(response); x.catalogue != nil && x.catalogue.PinFile != "" {
		return mcp.WithoutInstructions(response)
	}
	return response
}

// A discovery is the streamed answer to server/discover.
type discovery struct {
	relay.Source
	exchange *exchange
}

func (d discovery) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := d.Source.Next(wait)
	if event != nil {
		event.Data = d.exchange.discovered(event.Data)
	}
	return event, end
}
