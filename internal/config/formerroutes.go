package config

import (
	"encoding/json"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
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
	TLCP map[string]any `json:"tlcp,omitempty"`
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
	for i, entry := range g.file.Routes {
		if entry.TLCP != nil && entry.Path == route.Path {
			a.TLCP = g.tlcpSection(i)
		}
		if tls := entry.TLS; tls != nil && entry.Path == route.Path {
			a.CA, a.Certificate, a.PrivateKey, a.ServerName = tls.CA, tls.Certificate, tls.PrivateKey, tls.ServerName
		}
	}
	return a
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
	entry := routeEntry{RouteShape: RouteShape{Path: a.Path, Kind: a.Kind}, Agent: agentEntry{MultiTenant: a.MultiTenant}}
	route := &call.Route{Path: a.Path, Protocol: d.protocol(key, entry), Reserved: a.Reserved, Concurrency: defaultConcurrency}
	var err error
	if route.Upstream, err = ParseEndpoint(a.Upstream); d.check(key+".upstream", err) {
		d.require(g.Dev || Protected(route.Upstream), key+".upstream", "must be https outside development, unless it is on loopback")
	}
	if tls := (tlsEntry{CA: a.CA, Certificate: a.Certificate, PrivateKey: a.PrivateKey, ServerName: a.ServerName}); tls != (tlsEntry{}) {
		route.TLS = d.clientTLS(key+".tls", &tls)
	}
	route.TLCP = d.clientTLCP(key+".tlcp", sections.TLCP)
	return route, d.tlcpKeys, d.err()
}
