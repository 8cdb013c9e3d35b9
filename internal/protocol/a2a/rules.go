package a2a

import (
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Rules are what a route allows, beyond what A2A does.
type Rules struct {
	// Tenants says that the upstream tells tenants apart, by the registry's names.
	Tenants  bool
	PartURLs AllowedURLs
	// MaxTurns is the most messages to one task, with the first.
	MaxTurns int
	// RequireTask refuses an answer to a submission that is not a Task.
	RequireTask bool
	// CardFile has the pinned cards. It is empty only in development.
	CardFile string
	// CardPoll is the pause between two comparisons with them.
	CardPoll time.Duration
}

// RulesOf returns a route's rules, and whether it speaks A2A.
func RulesOf(route *call.Route) (Rules, bool) {
	p, ok := route.Protocol.(Protocol)
	return p.Rules, ok
}

// TenantOf returns what the upstream is told of a caller's tenant.
func (r Rules) TenantOf(callers string) string {
	if !r.Tenants {
		return ""
	}
	return callers
}

// Check holds an operation to the rules, for a caller of this tenant.
//
// Naming none would reach the upstream's default tenant, where an ID that the
// caller owns may be another task's.
func (r Rules) Check(op call.Operation, tenant string) *call.Fault {
	switch {
	case op.Tenant != "" && !r.Tenants:
		return call.Faultf(http.StatusNotFound, "no_tenants", "the request names a tenant, and this route has none")
	case op.Tenant != r.TenantOf(tenant) && (op.Tenant != "" || op.Name != GetAgentCard):
		return call.Faultf(http.StatusForbidden, "wrong_tenant", "a request must name the caller's own tenant, which the agent card shows")
	}
	for _, url := range op.URLs {
		if !r.PartURLs.allow(url) {
			return call.Faultf(http.StatusForbidden, "url_not_allowed", "a part has a URL that this route does not allow; send its content instead")
		}
	}
	return nil
}
