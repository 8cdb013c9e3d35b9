package access

import (
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

// ToGoOn returns what it takes for a task to keep running: what it took to begin, and all that was named since.
func ToGoOn(route string, task owners.Entry) []Need {
	first := Need{action: submit, kind: "route", id: route, accounts: task.Accounts}
	if task.Tool != "" {
		first = Need{action: callTool, kind: "tool", id: task.Tool, accounts: task.Bound.Accounts}
	}
	return append(onBound(first.action, task.Bound), first)
}

// CheckTask says why a grant does not cover a running task, which one of those operations began.
// A grant that has ended or left the registry lets its tasks run on.
func (partners Partners) CheckTask(a Asker, task owners.Entry, begunBy []call.Operation) error {
	if service := partners.Service(a.Caller); service != nil {
		if !slices.ContainsFunc(begunBy, func(op call.Operation) bool { return service.Operations.Allow(a.Route, op) }) {
			return errors.New("its operation is not in the service principal's grant")
		}
		if denial := a.grant().check(ToGoOn(a.Route, task)); denial != nil {
			return denial
		}
		if keptToSelf(a.Caller) && anyOther(task.Bound.Customers, a.Caller) {
			return errors.New("it names a customer beyond the service principal's scope")
		}
	}
	totals, registered := partners.Amounts(a.Caller)
	for _, amount := range task.Bound.Amounts {
		if _, fault := totals.For(amount.Currency); fault != nil && registered && Charged(a.Class) {
			return fault
		}
	}
	return nil
}
