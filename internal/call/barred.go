package call

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// FaultBinding is the answer to any call that is classed L3.
var FaultBinding = Faultf(http.StatusForbidden, "l3_refused", "this operation moves money or binds the bank, so no agent may call it").Alerting()

// Bar reports whether an upstream might take the call for one on an L3 route, however it is spelt or routed.
func (routes Routes) Bar(c *Call) bool {
	return slices.ContainsFunc(routes, func(r *Route) bool { return r.Class.Impact == Binding && (r == c.Route || c.Reaches(r)) })
}

// Reaches reports whether the call goes to a route's server, at what that might take for the route's path or one below it.
func (c *Call) Reaches(r *Route) bool {
	if !strings.EqualFold(r.Upstream.Hostname(), c.Route.Upstream.Hostname()) || portOf(r.Upstream) != portOf(c.Route.Upstream) {
		return false
	}
	target, _, _ := strings.Cut(c.UpstreamTarget(), "?")
	rest, below := strings.CutPrefix(loosely(target), strings.TrimSuffix(loosely(r.Upstream.EscapedPath()), "/"))
	return below && (rest == "" || rest[0] == '/' || rest[0] == '.')
}

func portOf(server *url.URL) string {
	if server.Scheme == "https" {
		return cmp.Or(server.Port(), "443")
	}
	return cmp.Or(server.Port(), "80")
}

// loosely reads a path as the laxest of servers would. The profile has refused dot segments and escaped delimiters.
func loosely(escaped string) string {
	path, _ := url.PathUnescape(escaped)
	return strings.ToLower(strings.ToUpper(strings.ReplaceAll(path, " ", "")))
}
