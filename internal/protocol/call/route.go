package call

import (
	"crypto/tls"
	"net/url"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// CardPath is where an A2A client looks for an agent's card, and OlderCardPath where one from before 0.3 does.
const (
	CardPath      = "/.well-known/agent-card.json"
	OlderCardPath = "/.well-known/agent.json"
)

// A Route is a part of the URL space that speaks one protocol.
type Route struct {
	// Path matches exactly or, if it ends in a slash, everything below it.
	Path     string
	Protocol Protocol
	// RootCard gives an A2A route the card at the root of the host as well.
	RootCard bool

	// The rest is the gateway's alone.

	// Upstream's path takes the place of Path, and its query goes with every request.
	Upstream        *url.URL
	TLS             *tls.Config  // nil for the system's roots
	TLCP            *tlcp.Config // in place of TLS, unless nil
	HTTP2           HTTP2Use
	Encrypt         bool
	ResponseHeaders []string
	// RequestHeaders may pass besides the protocols' own. In development it may be nil, for any.
	RequestHeaders []string
	// KnownContextsOnly refuses a contextId that the caller made up.
	KnownContextsOnly bool
	// Class is that of all that it serves, except for MCP tools.
	Class Class
	Bind  Bindings
	Open  Opening
	// Concurrency is the most calls that the upstream is given at a time.
	Concurrency int
	// Reserved has the upstream paths of the other agents and the L3 routes on its server, to which no card may lead it.
	Reserved []string

	// Servers are those that an MCP route gathers, in the order of their prefixes. Each is the route with
	// another Upstream, TLS and Concurrency, and with a Server. The route's own Upstream then has only a path.
	Servers Routes
	Server  Server
	// Service is empty unless the upstream is one of those that come with the gateway.
	Service Service
}

// A Service is an upstream that is told more than others are.
type Service string

// The services.
const (
	Dispatcher Service = "dispatcher" // it gives a repeated message the first one's task
	Documents  Service = "documents"
	Payments   Service = "payments"
	Assets     Service = "assets"
)

// An HTTP2Use says when an upstream is called by HTTP/2.
type HTTP2Use int

// An upstream without a handshake agrees on nothing, so it gets HTTP/2 only under HTTP2Only. The ledger keeps these numbers.
const (
	HTTP2IfAgreed HTTP2Use = iota
	HTTP2Never
	HTTP2Only
)

// Routes is a routing table.
type Routes []*Route

// Match returns the route with the longest matching path, or nil, and the
// unescaped path below that route.
func (routes Routes) Match(target string) (match *Route, rest string) {
	escaped, _, _ := strings.Cut(target, "?")
	path, err := url.PathUnescape(escaped)
	if err != nil {
		return nil, ""
	}
	for _, r := range routes {
		if r.RootCard && escaped == CardPath {
			return r, CardPath
		}
		covers := path == r.Path || strings.HasSuffix(r.Path, "/") && strings.HasPrefix(path, r.Path)
		if covers && (match == nil || len(r.Path) > len(match.Path)) {
			match = r
		}
	}
	if i := slices.IndexFunc(routes, func(r *Route) bool { return r.RootCard }); match == nil && escaped == OlderCardPath && i >= 0 {
		return routes[i], OlderCardPath // which tells that client what is served
	}
	// An escape may not spell a route's own path, nor slip past it to a laxer route.
	if match == nil || !strings.HasPrefix(escaped, match.Path) {
		return nil, ""
	}
	return match, path[len(strings.TrimSuffix(match.Path, "/")):]
}

// upstreamTarget moves a matched target to the upstream, and changes no other byte.
func (r *Route) upstreamTarget(target string) string {
	if path, _, _ := strings.Cut(target, "?"); r.RootCard && path == CardPath {
		return target
	}
	return r.Upstream.EscapedPath() + target[len(r.Path):]
}

// checkQuery keeps a caller from overriding a parameter that the upstream's URL fixes.
func (r *Route) checkQuery(target string) *Fault {
	if r.Gathers() && strings.Contains(target, "?") {
		return BadRequest("this route takes no query")
	} else if r.Upstream == nil || r.Upstream.RawQuery == "" {
		return nil
	}
	for name := range r.Upstream.Query() {
		name, _, _ = strings.Cut(name, "[")
		if given, err := valuesInQuery(target, name); err != nil {
			return BadRequest("%v", err)
		} else if len(given) > 0 {
			return BadRequest("the query may not have %s, which the bank sets on this route", name)
		}
	}
	return nil
}
