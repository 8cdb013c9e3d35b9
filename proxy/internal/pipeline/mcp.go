package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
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

func (b mcpBinding) classify(s *snapshot, c *call.Call, view viewer) (*catalogue.View, *call.Fault) {
	if origin, sent := c.Header["origin"]; sent && !b.rules.Origins.Allow(origin) {
		return nil, call.Faultf(http.StatusForbidden, "bad_origin", "this Origin is not among the route's origins")
	}
	keeper := s.routes[c.Route.Path].catalogue
	if c.Listing.Tool = c.Operation.Tool; keeper == nil {
		return nil, nil
	}
	current, fault := view(keeper, &c.Operation)
	if fault != nil {
		return nil, fault
	}
	return current, consultCatalogue(c, current)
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

func (mcpBinding) dialect() *guard.Dialect { return guard.MCP }

func (mcpBinding) cancel(ctx context.Context, order tasks.Order) error { return order.CancelMCP(ctx) }

func (b mcpBinding) carrier(a *attempt) carrier {
	return &mcpCall{attempt: a, keeper: a.routes[a.call.Route.Path].catalogue, catalogue: a.catalogue, catalogued: a.catalogue != nil}
}

type mcpCall struct {
	*attempt
	refusingCarrier
	keeper     *catalogue.Keeper         // nil on a route without a catalogue
	catalogue  *catalogue.View           // the grant's, until a list has looked again
	pins       map[string]*catalogue.Pin // of its tools. An open stream has no more of the catalogue.
	catalogued bool
	round      round
	notices    []string // of what a search did without
}

// answer does not outlast its caller even with a key, since in MCP leaving cancels.
func (a *mcpCall) answer() (*relay.Answer, *call.Fault) {
	name := a.call.Operation.Name
	if list, lists := mcp.Lists[name]; lists {
		return a.list(list)
	}
	if fault := a.prepare(); fault != nil {
		a.unsent()
		return nil, fault
	}
	discovered := a.discovery()
	a.keeper, a.catalogue = nil, nil
	answer, fault := a.forward(a.upstreamCtx)
	switch {
	case fault != nil:
	case name == mcp.Listen && answer.Source != nil:
		answer.Source = a.listen(answer.Source)
	case name == mcp.Discover && answer.Source != nil:
		editMessages(answer, discovered)
	case name == mcp.Discover && answer.Status < http.StatusBadRequest:
		if answer.Body = discovered(answer.Body); answer.Body == nil {
			return nil, upstream.Fault(errors.New("the answer to a discovery is not a JSON-RPC response"))
		}
	}
	return answer, fault
}

func (a *mcpCall) prepare() *call.Fault {
	if fault := a.confirmPins(); fault != nil {
		return fault
	}
	return a.takeRound()
}

func (a *mcpCall) stream(_ *upstream.Response, result idempotency.Result) (relay.Last, *call.Fault) {
	if a.intent == nil { // so nothing is stored
		result.Headers = nil
	}
	ofTasks := len(a.named.Tasks) > 0
	return func(data []byte, d relay.Driver) (bool, *relay.End) {
		if !mcp.PlainlyNotifies(data) {
			if mcp.Answers(data, a.call.Operation.RPCID) {
				d.StepAside()
				result.Event, result.Body = new(""), data
				end := relay.EndOf(a.settle(result))
				return end == nil, end
			} else if mcp.IsResult(data) { // it would pass by all that conclude checks
				return false, relay.EndOf(upstream.Fault(errors.New("the stream has a result under another id than the request's")))
			}
		}
		if mcp.MayOutdate(data) {
			a.tellKeeper(data)
		}
		if ofTasks {
			return false, relay.EndOf(a.checkResult(data))
		}
		return false, nil
	}, nil
}

// tellKeeper passes news of a changed list to the catalogue that is in force.
func (a *mcpCall) tellKeeper(news []byte) {
	if keeper := a.current.Load().routes[a.call.Route.Path].catalogue; keeper != nil {
		keeper.Hear(&a.call.Operation, news)
	}
}

func (a *mcpCall) conclude(result *idempotency.Result) *call.Fault {
	if result.Status < http.StatusMultipleChoices {
		if fault := a.checkResult(result.Body); fault != nil {
			return fault
		}
	}
	if a.call.Operation.Name == mcp.GetTask {
		a.noteEnd(result.Body)
	}
	if fault := a.settleRound(result.Body); fault != nil || a.call.Operation.Name != mcp.CallTool {
		return fault
	}
	if id, created := mcp.CreatedTask(result.Body); created {
		result.Task = id
		return a.secureTask(id)
	}
	return nil
}

// secureTask gives the task that a tool call made to its caller.
func (a *mcpCall) secureTask(id string) *call.Fault {
	if !call.ValidID(id) {
		return upstream.BadTaskID()
	}
	a.give("", id)
	c := a.call
	entry := owners.Entry{Owner: c.Caller.Principal, Caller: c.Caller, Accounts: a.accounts, Bound: access.Bound(&c.Operation), Tool: c.Operation.Tool}
	err := a.owners.Secure(context.WithoutCancel(a.ctx), owners.Task(c.Route.Path, id), entry)
	if errors.Is(err, owners.ErrNotOwner) {
		return upstream.Fault(errors.New("the result is about another caller's task"))
	} else if err != nil {
		return call.LedgerFault(err)
	}
	a.overseeMCPTask(tasklog.Task{Route: c.Route.Path, ID: id}, entry)
	if !c.Operation.TakesTasks { // some clients would take it for an empty success
		return upstream.Fault(errors.New("the result is a task, for a client that did not opt in to one"))
	}
	return nil
}

// noteEnd spares an MCP task that its caller has seen end from being decided again.
func (a *mcpCall) noteEnd(response []byte) {
	id := a.call.Operation.Resource
	if status := mcp.TaskStatus(response); a.named.Tasks[id].Standing == owners.Running && (status == "completed" || status == "failed" || status == "cancelled") {
		_, _, _ = a.owners.Mark(a.ctx, owners.Task(a.call.Route.Path, id), owners.Running, owners.Ended) // or a recall finds that out
		a.mcpTasks.forget(tasklog.Task{Route: a.call.Route.Path, ID: id})
	}
}

func (a *mcpCall) replay(first *idempotency.Result) (*relay.Answer, *call.Fault) {
	answer, response := &relay.Answer{Status: first.Status, Headers: first.Headers}, mcp.Readdress(first.Body, a.call.Operation.RPCID)
	if first.Event == nil {
		answer.Body = response
	} else {
		answer.Source = relay.Lone(sse.Event{Type: []byte(*first.Event), Data: response}, relay.Complete)
	}
	return answer, nil
}

// discovery returns what makes a response to server/discover fit for the caller.
// Instructions reach the model and have no pin, so a route with pins withholds them.
func (a *mcpCall) discovery() func(response []byte) []byte {
	if (a.catalogue == nil || a.catalogue.PinFile == "") && !hides(a.call, "") {
		return mcp.PinVersion
	}
	return func(response []byte) []byte { return mcp.WithoutInstructions(mcp.PinVersion(response)) }
}

// keepPrivate says in MCP's own terms what cache-control says in HTTP's.
func (a *mcpCall) keepPrivate(answer *relay.Answer) {
	method := a.call.Operation.Name
	editMessages(answer, func(message []byte) []byte { return mcp.KeepPrivate(message, method) })
}
