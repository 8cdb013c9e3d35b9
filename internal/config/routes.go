package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
)

// A RouteShape is what the gateway and the adapter both say about a route.
type RouteShape struct {
	Path     string `yaml:"path"`
	Kind     string `yaml:"kind"`
	RootCard bool   `yaml:"root_card"`
}

type routeEntry struct {
	RouteShape        `yaml:",inline"`
	Agent             agentEntry       `yaml:",inline"`
	MCP               mcpEntry         `yaml:",inline"`
	Upstream          string           `yaml:"upstream"`
	Servers           []serverEntry    `yaml:"servers"`
	TLS               *tlsEntry        `yaml:"tls"`
	TLCP              *tlcpClientEntry `yaml:"tlcp"`
	HTTP2             *bool            `yaml:"http2"`
	Methods           []string         `yaml:"methods"`
	Encrypt           bool             `yaml:"encrypt"`
	ResponseHeaders   []string         `yaml:"response_headers"`
	RequestHeaders    []string         `yaml:"request_headers"`
	KnownContextsOnly bool             `yaml:"known_contexts_only"`
	Concurrency       *Count           `yaml:"concurrency"`
	Class             *classEntry      `yaml:"class"`
	StockClients      bool             `yaml:"stock_clients"`
	Catalogue         *catalogueEntry  `yaml:"catalogue"`
	Search            *searchEntry     `yaml:"search"`
	Bind              bindEntry        `yaml:"bind"`
	Guard             *Guard           `yaml:"guard"`
}

const defaultConcurrency = 10000

var (
	routePath = regexp.MustCompile(`^/(\.?[\w~-][\w.~-]*/?)*$`)

	httpMethods            = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
	defaultResponseHeaders = []string{"content-type", "cache-control", "etag", "last-modified", "retry-after", "a2a-extensions"}
)

func (d *document) checkShape(key string, r RouteShape, earlier []RouteShape) {
	below := strings.HasSuffix(r.Path, "/")
	d.require(routePath.MatchString(r.Path), key+".path", "must start with / and hold only letters, digits and . _ ~ - /")
	switch r.Kind {
	case "mcp":
		d.require(!below, key+".path", "an MCP route is one endpoint, so its path may not end in /")
	case "a2a":
		d.require(below, key+".path", "an A2A route serves what is below its path, so that must end in /")
	default:
		d.require(r.Kind == "http", key+".kind", "must be mcp, a2a or http")
	}
	d.require(!r.RootCard || r.Kind == "a2a", key+".root_card", "is only for a2a routes")
	for _, other := range earlier {
		d.require(other.Path != r.Path, key+".path", "%s has a route already", r.Path)
		d.require(!other.RootCard || !r.RootCard, key+".root_card", "is set on %s already", other.Path)
	}
}

func (d *document) routes(entries []routeEntry, dev bool) (routes call.Routes) {
	d.require(len(entries) > 0, "routes", "needs at least one route")
	var shapes []RouteShape
	for key, entry := range items("routes", entries) {
		d.checkShape(key, entry.RouteShape, shapes)
		shapes = append(shapes, entry.RouteShape)

		route := &call.Route{
			Path:              entry.Path,
			Protocol:          d.protocol(key, entry),
			RootCard:          entry.RootCard,
			KnownContextsOnly: entry.KnownContextsOnly,
			Class:             d.routeClass(key+".class", entry, dev),
			Bind:              d.routeBindings(key+".bind", entry),
			Concurrency:       entry.Concurrency.or(defaultConcurrency),
			Encrypt:           entry.Encrypt,
			HTTP2:             http2Use(entry.HTTP2),
			ResponseHeaders:   slices.Clone(defaultResponseHeaders),
			RequestHeaders:    d.requestHeaders(key+".request_headers", entry.RequestHeaders, dev),
		}
		for _, name := range entry.ResponseHeaders {
			d.require(envelope.Sealable(strings.ToLower(name)), key+".response_headers", "%q may not be sealed", name)
			d.require(!strings.EqualFold(name, "www-authenticate"), key+".response_headers",
				"an upstream's challenge may not pass: adapters take one for the gateway's, and send the request again")
			d.require(!strings.EqualFold(name, keyset.Header), key+".response_headers", "%q marks the gateway's own answers, and may not come from an upstream", name)
			route.ResponseHeaders = append(route.ResponseHeaders, strings.ToLower(name))
		}
		d.require(!entry.KnownContextsOnly || entry.Kind == "a2a", key+".known_contexts_only", "is only for a2a routes")
		d.require(route.Concurrency > 0, key+".concurrency", "must be at least 1")
		d.require(entry.TLCP == nil || entry.TLS == nil, key+".tlcp", "needs an https:// upstream, and excludes tls")
		if route.TLCP = d.clientTLCP(key+".tlcp", entry.TLCP); entry.Servers != nil {
			d.gather(key, entry, route, dev)
			for _, server := range route.Servers {
				d.checkEndpoint(key+".servers", server, entries, routes)
			}
		} else if d.upstream(key, entry.Upstream, entry.TLS, route, dev) {
			d.require(entry.TLCP == nil || route.Upstream.Scheme == "https", key+".tlcp", "needs an https:// upstream, and excludes tls")
			d.checkEndpoint(key+".upstream", route, entries, routes)
		}
		routes = append(routes, route)
	}
	if d.problems == nil {
		d.checkBarredServers(routes)
	}
	reservePaths(routes)
	return routes
}

// upstream gives a route its server, and reports whether that has a URL.
func (d *document) upstream(key, endpoint string, tls *tlsEntry, route *call.Route, dev bool) bool {
	var err error
	if route.Upstream, err = ParseEndpoint(endpoint); !d.check(key+".upstream", err) {
		return false
	}
	if tls != nil && d.require(route.Upstream.Scheme == "https", key+".tls", "is not used with an http:// upstream") {
		route.TLS = d.clientTLS(key+".tls", tls)
	}
	d.require(dev || Protected(route.Upstream), key+".upstream", "must be https outside development, unless it is on loopback")
	route.Upstream.Path = cmp.Or(route.Upstream.Path, route.Path)
	d.require(!strings.HasSuffix(route.Path, "/") || strings.HasSuffix(route.Upstream.Path, "/"), key+".upstream", "its path must end in /, as the route's does")
	return true
}

func http2Use(stated *bool) call.HTTP2Use {
	if stated == nil {
		return call.HTTP2IfAgreed
	} else if *stated {
		return call.HTTP2Only
	}
	return call.HTTP2Never
}

func (d *document) checkEndpoint(key string, route *call.Route, entries []routeEntry, earlier call.Routes) {
	kind := entries[len(earlier)].Kind
	for i, other := range earlier {
		if other.Upstream == nil || !route.SharesEndpoint(other) {
			continue
		}
		// Each route has its own table of owners, so a context could be claimed on both.
		d.require(kind != "a2a" || entries[i].Kind != "a2a", key, "is behind another a2a route already")
		d.require((kind == "http") == (entries[i].Kind == "http"), key,
			"is also that of %s, and the http route would carry calls past the other's checks", other.Path)
	}
}

func (d *document) requestHeaders(key string, given []string, dev bool) []string {
	if dev && given == nil {
		return nil
	}
	names := []string{}
	for _, name := range given {
		name = strings.ToLower(name)
		d.require(envelope.Listable(name) && !call.StaysHere(name), key, "%q is never forwarded", name)
		names = append(names, name)
	}
	return names
}

func (d *document) protocol(key string, entry routeEntry) call.Protocol {
	d.require((entry.Kind == "http") == (len(entry.Methods) > 0), key+".methods", "is needed on http routes, and only there")
	rules := d.agentRules(key, entry.Kind, entry.Agent)
	tools := d.mcpProtocol(key, entry.Kind, entry.MCP)
	switch entry.Kind {
	case "mcp":
		return tools
	case "a2a":
		return a2a.Protocol{Rules: rules}
	}
	var p call.Plain
	for _, method := range entry.Methods {
		method = strings.ToUpper(method)
		d.require(slices.Contains(httpMethods, method), key+".methods", "%q is not one of %s", method, strings.Join(httpMethods, ", "))
		p.Methods = append(p.Methods, method)
	}
	return p
}

// RouteShapes returns those of its Routes, in order.
func (g *Gateway) RouteShapes() (shapes []RouteShape) {
	for _, route := range g.file.Routes {
		shapes = append(shapes, route.RouteShape)
	}
	return shapes
}
