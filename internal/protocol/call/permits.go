package call

import (
	"fmt"
	"slices"
	"strings"
)

// A Permit names calls as "ROUTE OPERATION RESOURCE". A part may be "*", and
// those at the end may be left out: "/mcp tools/call reconcile", "/a2a/", "*".
type Permit [3]string

// ParsePermit reads a Permit.
func ParsePermit(text string) (Permit, error) {
	p, parts := Permit{"*", "*", "*"}, strings.Fields(text)
	if len(parts) == 0 || len(parts) > len(p) || parts[0] != "*" && parts[0][0] != '/' {
		return p, fmt.Errorf("%q is not a route's path and, if need be, an operation and a resource, as in \"/mcp tools/call reconcile\"", text)
	}
	copy(p[:], parts)
	return p, nil
}

// Permits allow what any one of them does.
type Permits []Permit

// Allow reports whether an operation on a route is listed.
func (permits Permits) Allow(route string, op Operation) bool {
	return slices.ContainsFunc(permits, func(p Permit) bool {
		return slices.EqualFunc(p[:], []string{route, op.Name, op.Resource}, func(want, got string) bool { return want == "*" || want == got })
	})
}
