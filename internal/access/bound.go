package access

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/pdp"
)

// ScopeSelf is the data scope of a caller who may reach only their own data.
const ScopeSelf = "SELF"

// BeyondSelf reports whether such a caller names another customer, or an account that they do not hold.
func BeyondSelf(c *call.Call) bool {
	own, op := &c.Caller, &c.Operation
	return strings.EqualFold(own.DataScope, ScopeSelf) &&
		(slices.ContainsFunc(op.Customers, func(customer string) bool { return customer != own.Customer }) ||
			slices.ContainsFunc(op.Accounts, func(account string) bool { return account == AllAccounts || !slices.Contains(own.Accounts, account) }))
}

// onBound returns an action's needs on the customers and amounts that a call names.
func onBound(action string, op *call.Operation) (needs []Need) {
	if !slices.Contains(pdp.AskedOn[action], "customer") {
		return nil
	}
	for _, customer := range op.Customers {
		needs = append(needs, Need{action: action, kind: "customer", id: customer})
	}
	for _, amount := range op.Amounts {
		needs = append(needs, Need{action: action, kind: "amount", id: amount})
	}
	return needs
}

// ToUse returns what it takes to use a tool, prompt or resource by that method, whatever the arguments.
func ToUse(method, name string) []Need {
	return needsOfMCP(&call.Call{Operation: call.Operation{Name: method, Resource: name}}, Named{})
}
