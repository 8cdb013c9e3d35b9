package call

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// FaultBinding is the answer to any call that is classed L3.
var FaultBinding = Faultf(http.StatusForbidden, "l3_refused", "this operation moves money or binds the bank, so no agent may call it").Alerting()

// Bar reports whether an upstream might take the call for one on an L3 route, however it is spelt or routed.
func (routes Routes) Bar(c *Call) bool {
	return slices.ContainsFunc(routes, func(r *Route) bool { return r.Class.Impact == Binding && (r == c.Route || c.Reaches(r)) })
}

// BarRoute reports whether that is so of every call on a route.
func (routes Routes) BarRoute(route *Route) bool {
	return routes.Bar(&Call{Route: route, Admitted: &Admitted{SignedRequest: &envelope.SignedRequest{Target: route.Path}}})
}

// Reaches reports whether the call goes to a route's server, at what that might take for the route's path or one below it.
func (c *Call) Reaches(r *Route) bool {
	if r.Gathers() {
		return slices.ContainsFunc(r.Servers, c.Reaches)
	} else if !r.SharesServer(c.Route) {
		return false
	}
	_, below := Beneath(c.UpstreamTarget(), r.Upstream.EscapedPath())
	return below
}

// ReachesNarrower is Reaches for an upstream path that is longer than that of the call's own route.
func (c *Call) ReachesNarrower(r *Route) bool {
	if r.Gathers() {
		return slices.ContainsFunc(r.Servers, c.ReachesNarrower)
	}
	return len(r.Upstream.Path) > len(c.Route.Upstream.Path) && c.Reaches(r)
}

// Misses reports whether only its spelling keeps the call off a narrower route to the same server.
func (c *Call) Misses(r *Route) bool {
	if len(r.Path) <= len(c.Route.Path) || !strings.HasSuffix(c.Route.Path, "/") || !slices.ContainsFunc(r.Upstreams(), c.Route.SharesServer) {
		return false
	}
	rest, below := cutLoosely(c.Target, r.Path)
	extension, deeper, _ := strings.Cut(rest, "/")
	if extension != "" {
		return below && extension[0] == '.' && deeper == ""
	}
	return below && (deeper == "" || strings.HasSuffix(r.Path, "/"))
}

// SharesEndpoint reports whether a server might take two routes' upstream paths for one.
func (r *Route) SharesEndpoint(other *Route) bool {
	if other.Gathers() {
		return slices.ContainsFunc(other.Servers, r.SharesEndpoint)
	}
	rest, below := cutLoosely(r.Upstream.EscapedPath(), other.Upstream.EscapedPath())
	return sameServer(r.Upstream, other.Upstream) && below && (rest == "" || rest == "/")
}

// cutLoosely returns what follows a path, without its last slash, in a target's.
func cutLoosely(target, path string) (rest string, found bool) {
	target, _, _ = strings.Cut(target, "?")
	return strings.CutPrefix(loosely(target), strings.TrimSuffix(loosely(path), "/"))
}

func sameServer(a, b *url.URL) bool {
	return strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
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
