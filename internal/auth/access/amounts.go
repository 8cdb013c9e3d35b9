package access

import (
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// DailyTotals are what a caller's amounts may add up to in a day, by currency. Any other currency is refused.
type DailyTotals map[string]money.Decimal

// Charged reports whether the amounts of such a call count towards a total. Those of one that only reads do not.
func Charged(class call.Class) bool { return class.Impact != call.Read }

// For returns the total of a currency, or why the caller may name no amount in it.
func (totals DailyTotals) For(currency string) (money.Decimal, *call.Fault) {
	total, granted := totals[currency]
	switch {
	case currency == "":
		return total, call.Faultf(http.StatusForbidden, "no_currency", "this call names an amount, and neither the call nor the bank's catalogue gives its currency")
	case !granted:
		return total, call.Faultf(http.StatusForbidden, "amount_not_granted", "this caller's grant has no amounts in %s", currency)
	}
	return total, nil
}

// Service returns the grant that the registry has for a caller, or nil.
func (partners Partners) Service(c *identity.Caller) *Service {
	if p := partners[c.App]; p != nil && c.Kind == identity.Service {
		for _, service := range p.Services {
			if service.Caller.Subject == c.Subject {
				return service
			}
		}
	}
	return nil
}

// Amounts returns a caller's totals, and whether the registry has the caller.
func (partners Partners) Amounts(c *identity.Caller) (_ DailyTotals, registered bool) {
	if service := partners.Service(c); service != nil {
		return service.Amounts, true
	} else if p := partners[c.App]; p != nil && c.Kind == identity.User {
		return p.UserAmounts, true
	}
	return nil, false
}
