package config

import (
	"cmp"
	"crypto/tls"

	"github.com/qifeng-gateway/qifeng/internal/admin"
	"github.com/qifeng-gateway/qifeng/internal/tracing"
)

const minAdminToken = 16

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

func (d *document) admin(entry adminEntry, dev bool) *admin.Settings {
	if entry == (adminEntry{}) {
		return nil
	}
	s := &admin.Settings{Listen: entry.Listen, Profiles: entry.Pprof, Token: d.secret("admin.token", "admin token", entry.TokenFile, entry.TokenEnv)}
	d.require(s.Token == "" || len(s.Token) >= minAdminToken, "admin", "the token needs at least %d characters", minAdminToken)
	if dev {
		d.check("admin.listen", CheckLoopback(entry.Listen))
	} else if d.check("admin.listen", CheckAddress(entry.Listen)) {
		d.require(entry.TLS != nil || CheckLoopback(entry.Listen) == nil, "admin.listen", "needs admin.tls, unless it is on loopback")
	}
	if entry.TLS != nil {
		s.TLS = &tls.Config{Certificates: []tls.Certificate{*d.keyPair("admin.tls", *entry.TLS)}}
	}
	return s
}

func (d *document) tracing(entry *tracingEntry) *tracing.Options {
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
	options := &tracing.Options{Endpoint: endpoint, Sample: *cmp.Or(entry.Sample, new(0.01))}
	d.require(0 <= options.Sample && options.Sample <= 1, "tracing.sample", "must be from 0 to 1")
	if entry.TokenFile+entry.TokenEnv != "" {
		options.Token = d.secret("tracing.token", "token", entry.TokenFile, entry.TokenEnv)
	}
	if entry.TLS != nil && d.require(endpoint.Scheme == "https", "tracing.tls", "is not used with an http:// URL") {
		options.TLS = d.clientTLS("tracing.tls", entry.TLS)
	}
	return options
}
