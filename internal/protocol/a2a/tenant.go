package a2a

import (
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// nameTenant notes a tenant. Servers differ in which place they prefer, so all must agree.
func nameTenant(op *call.Operation, tenant string) *call.Fault {
	switch {
	case tenant == "":
		return nil
	case !ValidTenant(tenant):
		return call.BadRequest(`a tenant may not be called "tasks", nor hold a delimiter of paths`)
	case op.Tenant != "" && op.Tenant != tenant:
		return call.BadRequest("the request names two tenants")
	}
	op.Tenant = tenant
	return nil
}

// ValidTenant reports whether every server would take a name in a path for a tenant's.
func ValidTenant(name string) bool {
	return strings.Trim(name, ".") != "" && !strings.EqualFold(name, "tasks") && !strings.ContainsAny(name, `/\:;?#%`)
}

// Below returns the start of a tenant's paths on a route, whose own ends in a slash.
func Below(route, tenant string) string {
	if tenant == "" {
		return route
	}
	return route + url.PathEscape(tenant) + "/"
}

// InTenant puts an operation's tenant in the path of its target below a route, since a server may ignore one elsewhere.
func InTenant(route, target string, op *call.Operation) string {
	if op.Tenant == "" || op.Name == GetAgentCard {
		return target
	}
	below := target[len(route):]
	path, _, _ := strings.Cut(below, "?")
	if first, _, nested := strings.Cut(path, "/"); nested && first != "tasks" {
		return target
	}
	return Below(route, op.Tenant) + below
}
