package config

import (
	"cmp"
	"crypto/tls"
	"net/url"
)

const minAdminToken = 16

// Admin sets up the operators' listener.
type Admin struct {
	Listen string
	// Token opens all but the probes, as a bearer token or as any user's password.
	Token    string
	TLS      *tls.Config // nil for plain HTTP
	Profiles bool
}

// Tracing says where traces go.
type Tracing struct {
	// Endpoint takes OTLP over HTTP, in protobuf.
	Endpoint *url.URL
	TLS      *tls.Config
	Token    string
	// Sample is the share of calls to trace, among those that bring no decision of their own.
	Sample float64
}

type adminEntry struct {
	Listen    string        `yaml:"listen"`
	TokenFile string        `yaml:"token_file"`
	TokenEnv  string        `yaml:"token_env"`
	TLS       *keyPairEntry `yaml:"tls"`
	Pprof     bool          `yaml:"pprof"`
}

type tracingEntry struct {
	Endpoint  string    `yaml:"endpoint"`
	Sample    *float64  `yaml:"sample"`
	TokenFile string    `yaml:"token_file"`
	TokenEnv  string    `yaml:"token_env"`
	TLS       *tlsEntry `yaml:"tls"`
}

func (d *document) admin(entry adminEntry, dev bool) *Admin {
	if entry == (adminEntry{}) {
		return nil
	}
	s := &Admin{Listen: entry.Listen, Profiles: entry.Pprof, Token: d.secret("admin.token", "admin token", entry.TokenFile, entry.TokenEnv)}
	d.require(s.Token == "" || len(s.Token) >= minAdminToken, "admin", "the token needs at least %d characters", minAdminToken)
	s.TLS = d.serverTLS("admin", entry.Listen, entry.TLS, dev)
	return s
}

func (d *document) tracing(entry *tracingEntry) *Tracing {
	if entry == nil {
		return nil
	}
	endpoint, err := ParseServer(entry.Endpoint)
	if !d.check("tracing.endpoint", err) {
		return nil
	}
	d.require(Protected(endpoint), "tracing.endpoint", "must be https, unless it is on loopback")
	if endpoint.Path == "" || endpoint.Path == "/" {
		endpoint.Path = "/v1/traces"
	}
	options := &Tracing{Endpoint: endpoint, Sample: *cmp.Or(entry.Sample, new(0.01))}
	d.require(0 <= options.Sample && options.Sample <= 1, "tracing.sample", "must be from 0 to 1")
	options.Token = d.optionalSecret("tracing.token", "token", entry.TokenFile, entry.TokenEnv)
	if entry.TLS != nil && d.require(endpoint.Scheme == "https", "tracing.tls", "is not used with an http:// URL") {
		options.TLS = d.clientTLS("tracing.tls", entry.TLS)
	}
	return options
}
