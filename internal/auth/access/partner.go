// Package access finds out who is calling, asks whether they may, and keeps
// asking for as long as their call is open.
package access

import (
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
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
