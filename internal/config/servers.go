package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

const maxServers = 2000

// A serverEntry is one of those that an MCP route gathers. What it leaves out is the route's.
type serverEntry struct {
	Name        string    `yaml:"name"`
	Prefix      string    `yaml:"prefix"`
	Upstream    string    `yaml:"upstream"`
	TLS         *tlsEntry `yaml:"tls"`
	Concurrency *Count    `yaml:"concurrency"`
}

var (
	serverName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,31}$`)
	// serverPrefix has the characters that MCP allows in a tool's name.
	serverPrefix = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,39}$`)
)

// gathered stands for the servers of a route, and is never dialled.
func gathered(path string) *url.URL { return &url.URL{Scheme: "gathered", Path: path} }

// gather gives a route its servers, in the order of their prefixes.
func (d *document) gather(key string, entry routeEntry, route *call.Route, dev bool) {
	d.require(entry.Kind == "mcp", key+".servers", "is only for mcp routes")
	d.require(entry.Upstream == "", key+".upstream", "is not used with servers, each of which has its own")
	d.require(len(entry.Servers) > 0 && len(entry.Servers) <= maxServers, key+".servers", "must list from 1 to %d servers", maxServers)
	common, servers := d.clientTLS(key+".tls", entry.TLS), call.Routes{}
	for i, given := range entry.Servers {
		key, server := fmt.Sprintf("%s.servers[%d]", key, i), *route
		server.Server = call.Server{Name: given.Name, Prefix: given.prefix()}
		server.Concurrency = given.Concurrency.or(route.Concurrency)
		d.require(server.Concurrency > 0, key+".concurrency", "must be at least 1")
		if d.checkServer(key, given, entry.Servers[:i]); !d.upstream(key, given.Upstream, given.TLS, &server, dev) {
			continue
		}
		if given.TLS == nil && server.Upstream.Scheme == "https" {
			server.TLS = common
		} else {
			server.TLCP = nil
		}
		servers = append(servers, &server)
	}
	slices.SortFunc(servers, func(a, b *call.Route) int { return strings.Compare(a.Server.Prefix, b.Server.Prefix) })
	route.Upstream, route.Servers = gathered(route.Path), servers
}

func (s serverEntry) prefix() string { return cmp.Or(s.Prefix, s.Name+"_") }

// checkServer leaves no doubt whose a name is, even to a reader or a file system that ignores letter case.
func (d *document) checkServer(key string, given serverEntry, earlier []serverEntry) {
	prefix := given.prefix()
	if !d.require(serverName.MatchString(given.Name), key+".name", "must have 1 to 32 letters, digits, _ and -, and start with a letter or digit") ||
		!d.require(serverPrefix.MatchString(prefix), key+".prefix", "must have 1 to 40 letters, digits, _ . and -, and start with a letter or digit") {
		return
	}
	begins := func(name, prefix string) bool {
		return len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
	}
	for _, other := range earlier {
		if strings.EqualFold(other.Name, given.Name) {
			d.failf(key+".name", "%q names another server already", other.Name)
		} else if theirs := other.prefix(); begins(prefix, theirs) || begins(theirs, prefix) {
			d.failf(key+".prefix", "%q and the prefix %q of %s could begin the same tool's name; give one of them another prefix", prefix, theirs, other.Name)
		}
	}
	for _, tool := range mcp.Names(mcp.SearchItems) {
		d.require(!begins(tool, prefix), key+".prefix", "%q begins the name of the gateway's own tool %s; give the server another prefix", prefix, tool)
	}
}

// checkBarredServers refuses a server that lies where an L3 route leads. On a route of its own, each call to it would be refused.
func (d *document) checkBarredServers(routes call.Routes) {
	for i, route := range routes {
		for _, server := range route.Servers {
			d.require(route.Class.Impact == call.Binding || !routes.BarRoute(server), fmt.Sprintf("routes[%d].servers", i),
				"%s is at the upstream of a route that is classed L3", server.Server.Name)
		}
	}
}
