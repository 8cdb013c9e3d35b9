// Package access finds out who is calling, asks whether they may, and keeps
// asking for as long as their call is open.
package access

import (
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A Partner is what the registry says of an app, with the issuer of its users' tokens.
type Partner struct {
	*settings.Partner
	// Issuer is nil for an app that has no users.
	Issuer *oauth.Issuer
}

// Partners holds them by app ID.
type Partners map[string]*Partner

// Scopes returns whose limits a caller counts against: its own, and its app's.
func (partners Partners) Scopes(c *identity.Caller) []limits.Scope {
	p := partners[c.App]
	if p == nil { // it has left, and its task is still being recorded
		return nil
	}
	own := p.SubjectLimits
	if service := partners.Service(c); service != nil {
		own = service.Limits
	}
	return []limits.Scope{{Name: c.App + " " + c.Tenant + "\n" + c.Subject, Limits: own}, {Name: c.App, Limits: p.Limits}}
}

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
