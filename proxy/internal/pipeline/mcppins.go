package pipeline

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

var faultPinnedAnew = call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the tool was pinned anew while the call was checked").RetryAfter(time.Second)

// confirmPins is the last word before a call is forwarded, since the policy, the audit log and the ledger all took time.
func (a *mcpCall) confirmPins() *call.Fault {
	if a.catalogue == nil {
		return nil
	}
	a.keepPins()
	op := &a.call.Operation
	now, fault := viewOrFault(a.keeper.CurrentFor(a.upstreamCtx, op))
	switch {
	case fault != nil:
		return fault
	case now == a.catalogue, op.Cancels:
		return nil
	}
	for _, tool := range a.tools {
		if fault := now.Check(tool, &a.call.Caller); fault != nil {
			return fault
		}
	}
	if pin := now.Find(op.Tool).Pin; pin != nil && pin.SM3 != a.call.Listing.Definition {
		return faultPinnedAnew
	}
	return now.CheckOthers(op)
}

// keepPins keeps those that the answer is held to.
func (a *mcpCall) keepPins() {
	keep := func(tool string) {
		if pin := a.catalogue.Find(tool).Pin; pin != nil && a.pins == nil {
			a.pins = map[string]*catalogue.Pin{tool: pin}
		} else if pin != nil {
			a.pins[tool] = pin
		}
	}
	keep(a.call.Operation.Tool)
	for _, task := range a.named.Tasks {
		keep(task.Tool)
	}
}

// checkResult holds a tool's result to its pinned schema: in a response, a task, or a task's notice.
func (a *mcpCall) checkResult(message []byte) *call.Fault {
	op := &a.call.Operation
	if !a.catalogued || op.Tool == "" && len(op.Tasks) == 0 {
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
		tool, result = a.named.Tasks[id].Tool, jsonscan.Get(task, "result")
	}
	if pin := a.pins[tool]; pin != nil && string(result) != "null" {
		if err := pin.CheckResult(a.ctx, result); err != nil {
			if errors.Is(err, a.ctx.Err()) { // the client left, which is no fault of the tool's
				return upstream.Fault(err)
			}
			a.logger().Error("ALERT: a tool's result breaks its pinned schema", "alert", true, "tool", tool, "error", err)
			return upstream.Fault(err).Alerting()
		}
	}
	return nil
}
