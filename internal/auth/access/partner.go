// Package access finds out who is calling, asks whether they may, and keeps
// asking for as long as their call is open.
package access

import (
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A Partner is what the registry says of an app, besides its keys.
type Partner struct {
	// Tenants are those that its callers may belong to. One alone is every caller's.
	Tenants []string
	Channel string
	// Certificates tie client certificates to the app. With any, one is required.
	Certificates peer.Pins

	// Issuer is nil for an app that has no users.
	Issuer    *oauth.Issuer
	ClientIDs []string
	Services  map[envelope.KeyID]*Service

	Limits, SubjectLimits limits.Limits
	// UserAmounts are those of each caller with a token.
	UserAmounts DailyTotals
}

// Tenant returns the tenant of a caller that claims one, or none, and whether the app has it.
func (p *Partner) Tenant(claimed string) (string, bool) {
	if claimed == "" && len(p.Tenants) == 1 {
		return p.Tenants[0], true
	}
	return claimed, slices.Contains(p.Tenants, claimed) || claimed == "" && len(p.Tenants) == 0
}

// A Service is the grant of an unattended agent, which its signing key stands for.
type Service struct {
	// Caller has the attributes that the registry gives.
	Caller     identity.Caller
	Operations call.Permits
	NotAfter   time.Time
	Limits     limits.Limits
	Amounts    DailyTotals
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
