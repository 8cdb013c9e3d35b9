package pipeline

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

var (
	faultUnlisted   = call.Faultf(http.StatusForbidden, "unlisted", "this route serves no prompts or resources")
	faultBeyondSelf = call.Faultf(http.StatusForbidden, "beyond_scope", "this caller may name only their own customer ID and accounts").Alerting()
)

// classify holds a call to the catalogue, which no policy can overrule.
func (x *exchange) classify() *call.Fault {
	c := x.call
	if c.Listing.Class = c.Route.Class; x.routes.Bar(c) {
		c.Listing.Impact = call.Binding
		return call.FaultBinding
	}
	if fault := x.binding.classify(x); fault != nil {
		return fault
	}
	if access.BeyondSelf(c) {
		return faultBeyondSelf
	}
	return x.forModel(access.Presume(c))
}

// forModel refuses a tool call that leaves out an argument with a tool's error. That is an answer, and so is encrypted as one.
func (x *exchange) forModel(fault *call.Fault) *call.Fault {
	c := x.call
	if fault == nil || fault.Code != call.CodeUnnamed || c.Operation.Tool == "" {
		return fault
	}
	if c.Route.Encrypt {
		x.recipient = c.App.EncryptionKey(time.Now())
	}
	return mcp.ForModel(fault)
}

func (x *exchange) consultCatalogue() *call.Fault {
	c := x.call
	if x.catalogue == nil { // a review brings its own
		if fault := x.viewCatalogue(catalogue.KindsUsedBy(&c.Operation)...); fault != nil {
			return fault
		}
	}
	c.Listing.Catalogue = x.catalogue.Version
	switch c.Operation.Name {
	case mcp.CallTool:
		tool := x.listAs(c.Operation.Tool)
		if fault := x.catalogue.Check(c.Operation.Tool, &c.Caller); fault != nil {
			return fault
		}
		return x.forModel(c.Bind(tool.Bind))
	case mcp.GetPrompt, mcp.ReadResource, mcp.Complete:
	default:
		if len(c.Operation.Subscribes) == 0 {
			return nil
		}
	}
	if x.onlyTools() {
		return faultUnlisted
	}
	return x.catalogue.CheckOthers(&c.Operation)
}

// onlyTools reports whether the route's prompts and resources are unlisted, and so refused.
func (x *exchange) onlyTools() bool {
	return x.catalogue != nil && x.catalogue.Closed && x.call.Route.Class == call.Class{}
}

func (x *exchange) listAs(name string) catalogue.Tool {
	tool, listing := x.catalogue.Find(name), &x.call.Listing
	if listing.Tool, listing.Class = name, tool.Class; tool.Pin != nil {
		listing.Definition = tool.Pin.SM3
	}
	return tool
}

// classifyTasks gives MCP tasks the class of the tools that made them. One can
// always be cancelled, but is otherwise reached only while its tool could be called.
func (x *exchange) classifyTasks() *call.Fault {
	c := x.call
	for id, task := range x.named.Tasks {
		if c.Operation.Resource == id {
			c.Listing.Tool = task.Tool
		}
		if x.catalogue == nil {
			continue
		} else if c.Operation.Resource == id {
			x.listAs(task.Tool)
		} else {
			c.Listing.Level = call.AccountData // a stream of several tools' tasks
		}
		if fault := x.catalogue.Check(task.Tool, &c.Caller); fault != nil && !c.Operation.Cancels {
			return fault
		}
		if c.Operation.Name == mcp.UpdateTask {
			return x.bindInput(task)
		}
	}
	return nil
}

// bindInput holds the answers that an MCP task is given to the bindings of its tool.
func (x *exchange) bindInput(task owners.Entry) *call.Fault {
	bindings := x.catalogue.Find(task.Tool).Bind
	bindings.Shared, bindings.Currency = true, cmp.Or(task.Bound.Currency, bindings.Currency)
	if fault := x.call.Bind(bindings); fault != nil {
		return fault
	} else if access.BeyondSelf(x.call) {
		return faultBeyondSelf
	}
	return nil
}

// checkArguments comes after the policy, so that a refused caller learns nothing of a schema.
func (x *exchange) checkArguments() *call.Fault {
	if x.catalogue == nil || x.call.Operation.Name != mcp.CallTool {
		return nil
	}
	switch tool := x.catalogue.Find(x.call.Operation.Tool); {
	case tool.LongRunning && !x.call.Operation.TakesTasks:
		return mcp.NeedsTasks
	case tool.Pin != nil:
		return mcp.ForModel(tool.Pin.CheckArguments(x.ctx, x.call))
	}
	return nil
}

// checkResult holds a tool's result to its pinned schema: in a response, a task, or a task's notice.
func (x *exchange) checkResult(message []byte) *call.Fault {
	op := &x.call.Operation
	if x.catalogue == nil || op.Tool == "" && len(op.Tasks) == 0 {
		return nil
	}
	members, err := jsonscan.Pick(message, "result", "params")
	if err != nil {
		return upstream.Fault(err)
	}
	tool, result := op.Tool, members[0]
	if tool == "" {
		task := []byte(cmp.Or(string(result), string(members[1])))
		id := cmp.Or(op.Resource, string(jsonscan.Text(jsonscan.Get(task, "taskId"))))
		tool, result = x.named.Tasks[id].Tool, jsonscan.Get(task, "result")
	}
	if pin := x.catalogue.Find(tool).Pin; pin != nil && string(result) != "null" {
		if err := pin.CheckResult(x.ctx, result); err != nil {
			if errors.Is(err, x.ctx.Err()) { // the client left, which is no fault of the tool's
				return upstream.Fault(err)
			}
			x.logger().Error("ALERT: a tool's result breaks its pinned schema", "alert", true, "tool", tool, "error", err)
			return upstream.Fault(err).Alerting()
		}
	}
	return nil
}
