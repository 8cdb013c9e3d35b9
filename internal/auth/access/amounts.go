package access

import (
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// Charged reports whether the amounts of such a call count towards a total. Those of one that only reads do not.
func Charged(class call.Class) bool { return class.Impact != call.Read }

// Service returns the grant that the registry has for a caller, or nil.
func (partners Partners) Service(c *identity.Caller) *settings.Service {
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
func (partners Partners) Amounts(c *identity.Caller) (_ settings.DailyTotals, registered bool) {
	if service := partners.Service(c); service != nil {
		return service.Amounts, true
	} else if p := partners[c.App]; p != nil && c.Kind == identity.User {
		return lower(p.UserAmounts, c.DailyTotals), true
	}
	return nil, false
}

// lower lets a token take from what the registry grants, and never add to it.
func lower(granted, claimed settings.DailyTotals) settings.DailyTotals {
	if claimed == nil {
		return granted
	}
	totals := settings.DailyTotals{}
	for currency, total := range claimed {
		if most, ok := granted[currency]; ok && total.Exceeds(most) {
			totals[currency] = most
		} else if ok {
			totals[currency] = total
		}
	}
	return totals
}
