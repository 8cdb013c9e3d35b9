package call

import (
	"net/http"
	"slices"
)

// OpenClass is the only one that can be opened to stock clients.
var OpenClass = Class{Public, Read}

// FaultNotOpen is the one answer for all that an unsigned call may not reach, whether or not it exists.
var FaultNotOpen = Faultf(http.StatusForbidden, "not_open", "this is not open to stock clients; a signed request, as an adapter makes, may reach more")

// An Opening is what a route serves to stock clients, which sign nothing. The zero Opening has nothing.
type Opening struct {
	// Rest is all that the route's own class covers.
	Rest bool
	// Tools is nil on a route without a catalogue, whose class covers its tools too.
	Tools map[string]bool
}

// Any reports whether anything is open.
func (o Opening) Any() bool { return o.Rest || len(o.Tools) > 0 }

// Has reports whether a tool is open, or for none, the rest of the route.
func (o Opening) Has(tool string) bool {
	if tool == "" || o.Tools == nil {
		return o.Rest
	}
	return o.Tools[tool]
}

// Shields reports whether a server might take the call for one on a narrower route that is not open.
func (routes Routes) Shields(c *Call) bool {
	return slices.ContainsFunc(routes, func(r *Route) bool { return !r.Open.Rest && c.ReachesNarrower(r) })
}
