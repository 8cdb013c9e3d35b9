package pipeline

import (
	"cmp"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

var (
	faultUnlisted   = call.Faultf(http.StatusForbidden, "unlisted", "this route serves no prompts or resources")
	faultBeyondSelf = call.Faultf(http.StatusForbidden, "beyond_scope", "this caller may name only their own customer ID and accounts").Alerting()
)

// A classified is a call with its class, its bound values, and the tasks and context that it names.
type classified struct {
	call          *call.Call
	catalogue     *catalogue.View // nil if the route has none
	named         access.Named
	madeUpContext bool
}

// A viewer returns the catalogue of a route that has one, as it stands for an operation.
type viewer func(*catalogue.Keeper, *call.Operation) (*catalogue.View, *call.Fault)

func (s *session) viewFor(keeper *catalogue.Keeper, op *call.Operation) (*catalogue.View, *call.Fault) {
	return viewOrFault(keeper.CurrentFor(s.ctx, op))
}

func viewOrFault(view *catalogue.View, err error) (*catalogue.View, *call.Fault) {
	if err != nil {
		return nil, call.Unavailable("the catalogue", err)
	}
	return view, nil
}

// classify holds a call to its route and the catalogue, which no policy can overrule. It and classifyTasks
// rest on a config alone, and so serve for admission and for review. With a fault, they return as far as they got.
func classify(s *snapshot, c call.Call, view viewer) (classified, *call.Fault) {
	listed := classified{call: &c}
	if fault := checkOpen(s, &c); fault != nil {
		return listed, fault
	}
	if c.Listing.Class = c.Route.Class; s.config.Routes.Bar(&c) {
		c.Listing.Impact = call.Binding
		return listed, call.FaultBinding
	}
	var fault *call.Fault
	if listed.catalogue, fault = bindingOf(c.Route).classify(s, &c, view); fault != nil {
		return listed, fault
	}
	if access.BeyondSelf(&c) {
		return listed, faultBeyondSelf
	}
	return listed, forModel(&c, access.Presume(&c))
}

// forModel refuses a tool call that leaves out an argument with a tool's error.
func forModel(c *call.Call, fault *call.Fault) *call.Fault {
	if fault == nil || fault.Code != call.CodeUnnamed || c.Operation.Tool == "" {
		return fault
	}
	return mcp.ForModel(fault)
}

// consultCatalogue classes an MCP call, and binds its tool's arguments.
func consultCatalogue(c *call.Call, view *catalogue.View) *call.Fault {
	c.Listing.Catalogue = view.Version
	switch c.Operation.Name {
	case mcp.CallTool:
		tool := listAs(c, view, c.Operation.Tool)
		if fault := view.Check(c.Operation.Tool, &c.Caller); fault != nil {
			return fault
		}
		return forModel(c, c.Bind(tool.Bind))
	case mcp.GetPrompt, mcp.ReadResource, mcp.Complete:
	default:
		if len(c.Operation.Subscribes) == 0 {
			return nil
		}
	}
	if onlyTools(c.Route, view) {
		return faultUnlisted
	} else if op := &c.Operation; c.Route.Gathers() && op.Name != mcp.GetPrompt && op.Completes.Prompt == "" {
		return mcp.NoResources
	}
	return view.CheckOthers(&c.Operation)
}

// onlyTools reports whether a route's prompts and resources are unlisted, and so refused.
func onlyTools(route *call.Route, view *catalogue.View) bool {
	return view != nil && view.Closed && route.Class == call.Class{}
}

func listAs(c *call.Call, view *catalogue.View, name string) catalogue.Tool {
	tool := view.Find(name)
	if c.Listing.Tool, c.Listing.Class = name, tool.Class; tool.Pin != nil {
		c.Listing.Definition = tool.Pin.SM3
	}
	return tool
}

// classifyTasks gives MCP tasks the class of the tools that made them, and then holds the call to its app's keys, and its amounts to their currency.
// A task can always be cancelled, but is otherwise reached only while its tool could be called.
func classifyTasks(s *snapshot, listed classified) (classified, *call.Fault) {
	if fault := checkTasksOpen(listed); fault != nil {
		return listed, fault
	}
	if len(listed.named.Tasks) > 0 {
		listed.call = new(*listed.call)
	}
	c, view := listed.call, listed.catalogue
	for id, task := range listed.named.Tasks {
		if c.Operation.Resource == id {
			c.Listing.Tool = task.Tool
		}
		if view == nil {
			continue
		} else if c.Operation.Resource == id {
			listAs(c, view, task.Tool)
		} else {
			c.Listing.Level = call.AccountData // a stream of several tools' tasks
		}
		fault := view.Check(task.Tool, &c.Caller)
		if fault == nil && c.Operation.Name == mcp.UpdateTask {
			fault = bindInput(c, view.Find(task.Tool).Bind, task)
		}
		if fault != nil && !c.Operation.Cancels {
			return listed, fault
		}
	}
	fault := cmp.Or(checkKeyStorage(s, listed), keepTaskCurrency(listed))
	if fault == nil && namesAmounts(c) {
		_, fault = s.dailyTotal(c)
	}
	return listed, fault
}

// bindInput holds the answers that an MCP task is given to the bindings of its tool.
func bindInput(c *call.Call, bindings call.Bindings, task owners.Entry) *call.Fault {
	bindings.Shared, bindings.Currency = true, cmp.Or(task.Bound.Currency, bindings.Currency)
	if fault := c.Bind(bindings); fault != nil {
		return fault
	} else if access.BeyondSelf(c) {
		return faultBeyondSelf
	}
	return nil
}

// keepTaskCurrency refuses input to an MCP task in another. The upstream ignores a field that it
// did not ask for, so a caller could otherwise choose which total an amount is charged to.
func keepTaskCurrency(listed classified) *call.Fault {
	op := &listed.call.Operation
	if op.Name != mcp.UpdateTask || op.Currency == "" {
		return nil
	}
	task := listed.named.Tasks[op.Resource]
	kept := task.Bound.Currency
	if kept == "" && listed.catalogue != nil {
		kept = listed.catalogue.Find(task.Tool).Bind.Currency
	}
	if kept = cmp.Or(kept, listed.call.Route.Bind.Currency, op.Currency); kept != op.Currency {
		return call.BadRequest("this task's amounts are in %s, and its input is in %s", kept, op.Currency)
	}
	return nil
}

// checkArguments comes after the policy, so that a refused caller learns nothing of a schema.
func checkArguments(s *session, g *grant) *call.Fault {
	if g.catalogue == nil || g.call.Operation.Name != mcp.CallTool {
		return nil
	}
	switch tool := g.catalogue.Find(g.call.Operation.Tool); {
	case tool.LongRunning && !g.call.Operation.TakesTasks:
		return mcp.NeedsTasks
	case tool.Pin != nil:
		return mcp.ForModel(tool.Pin.CheckArguments(s.ctx, g.call))
	}
	return nil
}
