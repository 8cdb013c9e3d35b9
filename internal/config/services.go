package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/url"
	"reflect"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Services are the upstreams and the issuer that come with Qifeng. Each is nil unless it is configured.
type Services struct {
	Database Database
	Dispatch *Dispatch
	Tokens   *Tokens
	Payments *Payments
	Assets   *Assets
	Sample   *Sample
}

// NeedDatabase reports whether any service is configured that keeps state.
func (s Services) NeedDatabase() bool {
	return s.Dispatch != nil || s.Tokens != nil || s.Payments != nil || s.Assets != nil
}

// A Database is either a SQLite file or a PostgreSQL server.
type Database struct {
	File          string
	URL, Password string
	Connections   int
	// AllowUnsafe accepts a server that may lose what it has committed.
	AllowUnsafe bool
}

// A Listener is where a service serves.
type Listener struct {
	Address string
	TLS     *tls.Config // nil for plain HTTP
}

// A Sample is a make-believe worker, identity provider and payment core.
type Sample struct {
	Listener
	// Books is the SQLite file in which the worker has its effects.
	Books string
	// CoreKey is the file of the simulated payment core's key.
	CoreKey string
}

type webhookEntry struct {
	URL string    `yaml:"url"`
	TLS *tlsEntry `yaml:"tls"`
}

type servicesEntry struct {
	Database     string        `yaml:"database"`
	PasswordFile string        `yaml:"database_password_file"`
	PasswordEnv  string        `yaml:"database_password_env"`
	Connections  *Count        `yaml:"database_connections"`
	Dispatch     dispatchEntry `yaml:"dispatch"`
	Tokens       tokensEntry   `yaml:"tokens"`
	Payments     paymentsEntry `yaml:"payments"`
	Assets       assetsEntry   `yaml:"assets"`
	Sample       string        `yaml:"sample"`
}

func (d *document) services(file *gatewayFile, g *Gateway) (s Services) {
	entry := &file.Services
	if isGiven(entry.Dispatch) {
		s.Dispatch = d.dispatch("services.dispatch", entry.Dispatch, g)
		s.Dispatch.Authority = d.authority("services.dispatch.authority", entry.Dispatch.Authority, g.Admin)
	}
	if isGiven(entry.Tokens) {
		s.Tokens = d.tokens("services.tokens", entry.Tokens, g.Dev)
	}
	if isGiven(entry.Payments) {
		s.Payments = d.payments("services.payments", entry.Payments, g)
	}
	if isGiven(entry.Assets) {
		s.Assets = d.assets("services.assets", entry.Assets, g)
	}
	if key := "services.sample"; entry.Sample != "" && d.require(g.Dev, key, "is only for development") && d.check(key, CheckLoopback(entry.Sample)) &&
		d.require(file.Context != nil, key, "needs upstream_context") {
		s.Sample = &Sample{Listener{Address: entry.Sample}, d.resolve("sample-books.db"), d.resolve("bank/sample-core.key.pem")}
	}
	s.Database = d.database("services.database", entry, g.Dev)
	return s
}

func (s servicesEntry) secured() [5]bool {
	return [...]bool{s.Dispatch.TLS != nil, s.Tokens.TLS != nil, s.Payments.TLS != nil, s.Payments.Approval.TLS != nil, s.Assets.TLS != nil}
}

func isGiven(section any) bool { return !reflect.ValueOf(section).IsZero() }

// database quotes no URL, which may have been given with its password.
func (d *document) database(key string, entry *servicesEntry, dev bool) Database {
	db := Database{Connections: entry.Connections.or(16), AllowUnsafe: dev}
	d.require(db.Connections >= 4, key+"_connections", "must be at least 4")
	db.Password = d.optionalSecret(key+"_password", "database's password", entry.PasswordFile, entry.PasswordEnv)
	if !strings.Contains(entry.Database, "://") {
		d.require(!strings.Contains(entry.Database, "="), key, "must be a file's name or a postgres:// URL, and not a list of keywords")
		d.require(db.Password == "", key, "is a SQLite file, which has no password")
		db.File = d.resolve(cmp.Or(entry.Database, "services.db"))
		return db
	}
	server, err := url.Parse(entry.Database)
	if !d.require(err == nil && (server.Scheme == "postgres" || server.Scheme == "postgresql"), key, "must be a file's name or a postgres:// URL") {
		return db
	}
	query := server.Query()
	_, hasPassword := server.User.Password()
	d.require(!hasPassword && !query.Has("password") && !query.Has("sslpassword"), key, "may not hold a password; use database_password_file or database_password_env")
	host := cmp.Or(query.Get("host"), server.Hostname())
	local := !strings.Contains(host+server.Host, ",") && (isLoopbackHost(host) || strings.HasPrefix(host, "/"))
	d.require(dev || local || query.Get("sslmode") == "verify-full", key, "needs sslmode=verify-full outside development, unless the server is on this machine")
	db.URL = server.String()
	return db
}

func (d *document) listener(key, address string, pair *keyPairEntry, dev bool) Listener {
	l := Listener{address, d.serverTLS(key, address, pair, dev)}
	d.require(!strings.HasSuffix(address, ":0"), key+".listen", "needs a fixed port, at which its callers find it")
	return l
}

// URL is where a listener is reached, unless something stands in front of it.
func (l Listener) URL() string {
	if l.TLS != nil {
		return "https://" + l.Address
	}
	return "http://" + l.Address
}

// base is the URL by which the gateway's routes name a service.
func (d *document) base(key, given string, l Listener) *url.URL {
	server, err := ParseServer(cmp.Or(given, l.URL()))
	if l.Address == "" || !d.check(key+".url", err) {
		return new(url.URL)
	}
	d.require(strings.Trim(server.Path, "/") == "", key+".url", "may have no path")
	return server
}

// routesTo visits the routes that lead to a service, each with its key, and with its upstream's path.
func routesTo(base *url.URL, g *Gateway, visit func(key string, route *call.Route, entry *routeEntry, path string)) {
	for i, route := range g.Routes {
		for _, server := range route.Upstreams() {
			if server.Upstream != nil && envelope.Authority(server.Upstream.Host) == envelope.Authority(base.Host) {
				visit(fmt.Sprintf("routes[%d]", i), route, &g.file.Routes[i], server.Upstream.Path)
			}
		}
	}
}

// claimMCPRoutes marks those that lead to a service, and lifts their masking.
func (d *document) claimMCPRoutes(base *url.URL, endpoint string, service call.Service, because string, g *Gateway) {
	routesTo(base, g, func(at string, route *call.Route, entry *routeEntry, path string) {
		d.require(entry.Kind == "mcp" && !route.Gathers() && path == endpoint, at, "must be an mcp route of its own to %s, since its upstream is services.%s", endpoint, service)
		d.unguard(at, entry, because)
		route.Service = service
	})
}

// unguard lifts the masking from a route whose answers have a digest, and hold only what their caller may see.
func (d *document) unguard(key string, entry *routeEntry, because string) {
	d.require(entry.Guard == nil, key+".guard", "would spoil what is signed, so this route can have none: %s", because)
	entry.Guard = &Guard{Binary: "pass", Rules: []GuardRule{{Detect: []string{"card", "id_number", "mobile"}, Action: "pass"}}}
}

// upstreamURL reads that of a server which a service calls.
func (d *document) upstreamURL(key, text string, secure *tlsEntry, tlsKey string, dev bool) (*url.URL, *tls.Config) {
	server, err := ParseEndpoint(text)
	if !d.check(key, err) {
		return new(url.URL), nil
	}
	d.require(dev || Protected(server), key, "must be https outside development, unless it is on loopback")
	d.require(secure == nil || server.Scheme == "https", tlsKey, "is not used with an http:// URL")
	return server, d.clientTLS(tlsKey, secure)
}
