package call

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// FaultBinding is the answer to any call that is classed L3.
var FaultBinding = Faultf(http.StatusForbidden, "l3_refused", "this operation moves money or binds the bank, so no agent may call it").Alerting()

// Bar reports whether an upstream might take the call for one on an L3 route, however it is spelt or routed.
func (routes Routes) Bar(c *Call) bool {
	return slices.ContainsFunc(routes, func(r *Route) bool {
		if r.Class.Impact != Binding || !strings.EqualFold(r.Upstream.Host, c.Route.Upstream.Host) {
			return false
		}
		target, _, _ := strings.Cut(c.UpstreamTarget(), "?")
		rest, below := strings.CutPrefix(loosely(target), strings.TrimSuffix(loosely(r.Upstream.EscapedPath()), "/"))
		return below && (rest == "" || rest[0] == '/' || rest[0] == '.')
	})
}

// loosely reads a path as the laxest of servers would. The profile has refused dot segments and escaped delimiters.
func loosely(escaped string) string {
	path, _ := url.PathUnescape(escaped)
	return strings.ToLower(strings.ToUpper(strings.ReplaceAll(path, " ", "")))
}
