package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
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

	// Servers are those of a route that gathers. Each has a Name and a Prefix.
	Servers []RouteAddress `json:"servers,omitempty"`
	Name    string         `json:"name,omitempty"`
	Prefix  string         `json:"prefix,omitempty"`
}

// AddressOf takes one of g's Routes.
func (g *Gateway) AddressOf(route *call.Route) RouteAddress {
	a := RouteAddress{Path: route.Path, Kind: "http", Upstream: route.Upstream.String(), Reserved: route.Reserved}
	switch protocol := route.Protocol.(type) {
	case mcp.Protocol:
		a.Kind = "mcp"
	case a2a.Protocol:
		a.Kind, a.MultiTenant = "a2a", protocol.Tenants
	}
	for _, entry := range g.file.Routes {
		if entry.Path != route.Path {
			continue
		}
		a.setTLS(entry.TLS)
		for _, given := range entry.Servers {
			server := route.Servers[route.ServerOf(given.prefix()+"x")]
			address := RouteAddress{Path: a.Path, Kind: a.Kind, Upstream: server.Upstream.String(), Name: given.Name, Prefix: given.prefix()}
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

// FormerRoute reads an address's files, and returns a route that is fit only for the gateway's own calls.
func (g *Gateway) FormerRoute(a RouteAddress) (*call.Route, error) {
	d := &document{path: g.path, expiries: expiries{}}
	route := d.formerRoute("the former route "+a.Path, a, g.Dev)
	return route, d.err()
}

func (d *document) formerRoute(key string, a RouteAddress, dev bool) *call.Route {
	entry := routeEntry{RouteShape: RouteShape{Path: a.Path, Kind: a.Kind}, Agent: agentEntry{MultiTenant: a.MultiTenant}}
	route := &call.Route{
		Path: a.Path, Protocol: d.protocol(key, entry), Reserved: a.Reserved, Concurrency: defaultConcurrency, Server: call.Server{Name: a.Name, Prefix: a.Prefix},
	}
	for _, server := range a.Servers {
		route.Servers = append(route.Servers, d.formerRoute(key, server, dev))
	}
	var tls *tlsEntry
	if given := (tlsEntry{CA: a.CA, Certificate: a.Certificate, PrivateKey: a.PrivateKey, ServerName: a.ServerName}); given != (tlsEntry{}) {
		tls = &given
	}
	if route.Gathers() {
		route.Upstream = gathered(a.Path)
	} else {
		d.upstream(key, a.Upstream, tls, route, dev)
	}
	return route
}
