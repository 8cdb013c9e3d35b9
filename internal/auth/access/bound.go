package access

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

// ScopeSelf is the data scope of a caller who may reach only their own data.
const ScopeSelf = "SELF"

// BeyondSelf reports whether such a caller names another customer, or an account that they do not hold.
func BeyondSelf(c *call.Call) bool {
	own, op := &c.Caller, &c.Operation
	return keptToSelf(own) && (anyOther(op.Customers, own) ||
		slices.Contains(op.Accounts, AllAccounts) || len(owners.Besides(op.Accounts, slices.Sorted(slices.Values(own.Accounts)))) > 0)
}

func keptToSelf(c *identity.Caller) bool { return strings.EqualFold(c.DataScope, ScopeSelf) }

func anyOther(customers []string, than *identity.Caller) bool {
	return slices.ContainsFunc(customers, func(customer string) bool { return customer != than.Customer })
}

// Presume takes a call that leaves out an optional customer or account to be about all that
// its caller holds, since the upstream may use any. One that is then about nobody is refused.
func Presume(c *call.Call) *call.Fault {
	op, route := &c.Operation, &c.Route.Bind
	// A route's places cover tools that have none of them. An A2A message is left to Accounts.
	vague := route.Shared && (op.Name == mcp.CallTool || op.Name == mcp.GetPrompt) && c.Listing.Sensitive()
	if op.Omits.Account != nil || vague && len(route.Accounts) > 0 && len(op.Accounts) == 0 {
		op.Accounts = owners.Union(op.Accounts, c.Caller.Accounts)
	}
	if c.Caller.Customer != "" && (op.Omits.Customer != nil || vague && len(route.Customers) > 0 && len(op.Customers) == 0) {
		op.Customers = owners.Union(op.Customers, []string{c.Caller.Customer})
	}
	for _, omitted := range []call.Place{op.Omits.Account, op.Omits.Customer} {
		if omitted != nil && len(op.Accounts)+len(op.Customers) == 0 && c.Listing.Sensitive() {
			return call.Unnamed(omitted, "the caller holds nothing that the call could be about")
		}
	}
	return nil
}

// Bound returns what a call names.
func Bound(op *call.Operation) owners.Bound {
	bound := owners.Bound{Accounts: op.Accounts, Customers: op.Customers, Currency: op.Currency}
	for _, amount := range op.Amounts {
		bound.Amounts = append(bound.Amounts, money.Amount{Value: amount, Currency: op.Currency})
	}
	return bound
}

// onBound returns an action's needs on customers and amounts.
func onBound(action string, bound owners.Bound) (needs []Need) {
	if !slices.Contains(policy.AskedOn[action], "customer") {
		return nil
	}
	for _, customer := range bound.Customers {
		needs = append(needs, Need{action: action, kind: "customer", id: customer})
	}
	for _, amount := range bound.Amounts {
		needs = append(needs, Need{action: action, kind: "amount", id: amount.Value, currency: amount.Currency})
	}
	return needs
}

// ToUse returns what it takes to use a tool, prompt or resource by that method, whatever the arguments.
func ToUse(method, name string) []Need {
	return needsOfMCP(&call.Call{Operation: call.Operation{Name: method, Resource: name}}, Named{})
}
