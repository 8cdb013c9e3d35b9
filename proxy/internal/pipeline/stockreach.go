package pipeline

import (
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// This file is all that an unsigned call is refused beyond a signed one. It is part
// of classify, and so holds at admission, and again for what is open after each reload.

// checkOpen holds an unsigned call to what the config has opened. It comes before the catalogue, so that it tells nothing of the rest.
func checkOpen(s *snapshot, c *call.Call) *call.Fault {
	if c.Caller.Unsigned && (!isOpen(c) || s.config.Routes.Shields(c)) {
		return call.FaultNotOpen
	}
	return nil
}

func isOpen(c *call.Call) bool {
	open, op := c.Route.Open, &c.Operation
	if _, isMCP := c.Route.Protocol.(mcp.Protocol); !isMCP {
		return open.Rest
	}
	_, lists := mcp.Lists[op.Name]
	switch {
	case op.Name == mcp.CallTool:
		return op.Tool != "" && open.Has(op.Tool)
	case lists, op.Name == mcp.Discover, op.Name == mcp.Cancelled: // a list is left with what is open
		return open.Any()
	case op.Name == mcp.GetTask, op.Name == mcp.UpdateTask, op.Name == mcp.CancelTask: // checkTasksOpen follows
		return open.Any()
	}
	return open.Rest
}

// checkTasksOpen leaves an unsigned call the tasks that such a call began, while what made them is open.
func checkTasksOpen(listed classified) *call.Fault {
	c := listed.call
	for _, task := range listed.named.Tasks {
		if c.Caller.Unsigned && !task.Owner.Unsigned { // which a colleague could otherwise cancel
			return bindingOf(c.Route).unknownTask()
		} else if c.Caller.Unsigned && !c.Route.Open.Has(task.Tool) {
			return call.FaultNotOpen
		}
	}
	return nil
}

// hides reports whether a caller is kept from a tool, or for none, from the rest of the route.
func hides(c *call.Call, tool string) bool { return c.Caller.Unsigned && !c.Route.Open.Has(tool) }
