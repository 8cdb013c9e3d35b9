package config

import (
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
		if tls := entry.TLS; tls != nil && entry.Path == route.Path {
			a.CA, a.Certificate, a.PrivateKey, a.ServerName = tls.CA, tls.Certificate, tls.PrivateKey, tls.ServerName
		}
	}
	return a
}

// FormerRoute reads an address's files, and returns a route that is fit only for the gateway's own calls.
func (g *Gateway) FormerRoute(a RouteAddress) (*call.Route, error) {
	d, key := &document{path: g.path, expiries: expiries{}}, "the former route "+a.Path
	entry := routeEntry{RouteShape: RouteShape{Path: a.Path, Kind: a.Kind}, Agent: agentEntry{MultiTenant: a.MultiTenant}}
	route := &call.Route{Path: a.Path, Protocol: d.protocol(key, entry), Reserved: a.Reserved, Concurrency: defaultConcurrency}
	var err error
	if route.Upstream, err = ParseEndpoint(a.Upstream); d.check(key+".upstream", err) {
		d.require(g.Dev || Protected(route.Upstream), key+".upstream", "must be https outside development, unless it is on loopback")
	}
	if tls := (tlsEntry{CA: a.CA, Certificate: a.Certificate, PrivateKey: a.PrivateKey, ServerName: a.ServerName}); tls != (tlsEntry{}) {
		route.TLS = d.clientTLS(key+".tls", &tls)
	}
	return route, d.err()
}
