package gateway

import (
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
)

// checkAgentRules holds an A2A call to its route's rules.
func (x *exchange) checkAgentRules() *call.Fault {
	rules, isA2A := a2a.RulesOf(x.call.Route)
	if !isA2A {
		return nil
	}
	return rules.Check(x.call.Operation, x.call.Caller.Tenant)
}

// askAboutTask forwards a get or a cancel, whose answer is the whole task.
func (x *exchange) askAboutTask() (answer *relay.Answer, fault *call.Fault) {
	task := history.Task{Route: x.call.Route.Path, ID: x.call.Operation.Resource}
	if x.ending, fault = x.tasks.Ending(x.upstreamCtx, task); fault != nil {
		x.intent.Withdraw()
		return nil, fault
	}
	answer, fault = x.forward()
	if fault == nil && x.call.Operation.Cancels && answer.Status == http.StatusOK {
		// A resting task has no recorder to see this. A later subscriber would try again.
		_, _ = x.tasks.Refresh(x.upstreamCtx, task, envelope.Cursor{})
	}
	return answer, fault
}

// checkTaskShown comes before the answer to askAboutTask is kept for retries.
func (x *exchange) checkTaskShown(result idempotency.Result) *call.Fault {
	if name := x.call.Operation.Name; name != a2a.GetTask && name != a2a.CancelTask || result.Status/100 != 2 {
		return nil
	}
	return tasks.CheckEnding(x.ending, result.Body)
}
