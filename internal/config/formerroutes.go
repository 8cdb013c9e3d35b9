package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// A RouteAddress is what it takes to reach a route's upstream. The ledger keeps
// it, so that a task can be cancelled after its route has left the config. It names files, and holds no key.
type RouteAddress struct {
	Path        string   `json:"path"`
	Kind        string   `json:"kind"`
	Upstream    string   `json:"upstream"`
	MultiTenant bool     `json:"multi_tenant,omitempty"`
	Reserved    []string `json:"reserved,omitempty"`

	CA          string `json:"ca,omitempty"`
	Certificate string `json:"certificate,omitempty"`
	PrivateKey  string `json:"private_key,omitempty"`
	ServerName  string `json:"server_name,omitempty"`
	// TLCP is the route's section of that name, as the config has it.
	TLCP  map[string]any `json:"tlcp,omitempty"`
	HTTP2 call.HTTP2Use  `json:"http2,omitempty"`

	// Servers are those of a route that gathers. Each has a Name and a Prefix.
	Servers []RouteAddress `json:"servers,omitempty"`
	Name    string         `json:"name,omitempty"`
	Prefix  string         `json:"prefix,omitempty"`
}

// AddressOf takes one of g's Routes.
func (g *Gateway) AddressOf(route *call.Route) RouteAddress {
	a := RouteAddress{Path: route.Path, Kind: "http", Upstream: route.Upstream.String(), Reserved: route.Reserved, HTTP2: route.HTTP2}
	switch protocol := route.Protocol.(type) {
	case mcp.Protocol:
		a.Kind = "mcp"
	case a2a.Protocol:
		a.Kind, a.MultiTenant = "a2a", protocol.Tenants
	}
	for i, entry := range g.file.Routes {
		if entry.Path != route.Path {
			continue
		}
		if a.setTLS(entry.TLS); entry.TLCP != nil {
			a.TLCP = g.tlcpSection(i)
		}
		for _, given := range entry.Servers {
			server := route.Servers[route.ServerOf(given.prefix()+"x")]
			address := RouteAddress{Path: a.Path, Kind: a.Kind, Upstream: server.Upstream.String(), Name: given.Name, Prefix: given.prefix(), HTTP2: a.HTTP2}
			if server.TLS != nil {
				address.setTLS(cmp.Or(given.TLS, entry.TLS))
			}
			a.Servers = append(a.Servers, address)
		}
	}
	slices.SortFunc(a.Servers, func(a, b RouteAddress) int { return strings.Compare(a.Prefix, b.Prefix) })
	return a
}

func (a *RouteAddress) setTLS(tls *tlsEntry) {
	if tls != nil {
		a.CA, a.Certificate, a.PrivateKey, a.ServerName = tls.CA, tls.Certificate, tls.PrivateKey, tls.ServerName
	}
}

func (g *Gateway) tlcpSection(route int) map[string]any {
	var tree map[string]any
	_, _ = parse(g.path, g.text, &tree) // it has been parsed before
	return tree["routes"].([]any)[route].(map[string]any)["tlcp"].(map[string]any)
}

// FormerRoute reads an address's files, and returns a route that is fit only for the gateway's own calls, once its keys are open.
func (g *Gateway) FormerRoute(a RouteAddress) (*call.Route, []TLCPKeys, error) {
	var sections struct {
		TLCP *tlcpClientEntry `yaml:"tlcp"`
	}
	d, key := newDocument(g.path), "the former route "+a.Path
	if a.TLCP != nil {
		text, _ := json.Marshal(map[string]any{"tlcp": a.TLCP}) // which is YAML too
		if _, err := parse(g.path, string(text), &sections); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	route := d.formerRoute(key, a, d.clientTLCP(key+".tlcp", sections.TLCP), g.Dev)
	return route, d.tlcpKeys, d.err()
}

func (d *document) formerRoute(key string, a RouteAddress, common *tlcp.Config, dev bool) *call.Route {
	entry := routeEntry{RouteShape: RouteShape{Path: a.Path, Kind: a.Kind}, Agent: agentEntry{MultiTenant: a.MultiTenant}}
	route := &call.Route{
		Path: a.Path, Protocol: d.protocol(key, entry), Reserved: a.Reserved, Concurrency: defaultConcurrency, HTTP2: a.HTTP2, Server: call.Server{Name: a.Name, Prefix: a.Prefix},
	}
	for _, server := range a.Servers {
		route.Servers = append(route.Servers, d.formerRoute(key, server, common, dev))
	}
	var tls *tlsEntry
	if given := (tlsEntry{CA: a.CA, Certificate: a.Certificate, PrivateKey: a.PrivateKey, ServerName: a.ServerName}); given != (tlsEntry{}) {
		tls = &given
	}
	if route.Gathers() {
		route.Upstream = gathered(a.Path)
	} else if d.upstream(key, a.Upstream, tls, route, dev) && tls == nil && route.Upstream.Scheme == "https" {
		route.TLCP = common
	}
	return route
}
