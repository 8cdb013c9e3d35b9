package config

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"reflect"
	"strings"
)

// Services are the upstreams and the issuer that come with Qifeng. Each is nil unless it is configured.
type Services struct {
	Database Database
	Dispatch *Dispatch
	Tokens   *Tokens
	Sample   *Sample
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

// A Sample is a make-believe worker and identity provider.
type Sample struct {
	Listener
	// Books is the SQLite file in which the worker has its effects.
	Books string
}

type servicesEntry struct {
	Database     string        `yaml:"database"`
	PasswordFile string        `yaml:"database_password_file"`
	PasswordEnv  string        `yaml:"database_password_env"`
	Connections  *Count        `yaml:"database_connections"`
	Dispatch     dispatchEntry `yaml:"dispatch"`
	Tokens       tokensEntry   `yaml:"tokens"`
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
	if key := "services.sample"; entry.Sample != "" && d.require(g.Dev, key, "is only for development") && d.check(key, CheckLoopback(entry.Sample)) &&
		d.require(file.Context != nil, key, "needs upstream_context") {
		s.Sample = &Sample{Listener{Address: entry.Sample}, d.resolve("sample-books.db")}
	}
	s.Database = d.database("services.database", entry, g.Dev)
	return s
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
	l := Listener{Address: address}
	if dev {
		d.check(key+".listen", CheckLoopback(address))
	} else if d.check(key+".listen", CheckAddress(address)) {
		d.require(pair != nil || CheckLoopback(address) == nil, key+".listen", "needs %s.tls, unless it is on loopback", key)
	}
	d.require(!strings.HasSuffix(address, ":0"), key+".listen", "needs a fixed port, at which its callers find it")
	if pair != nil {
		l.TLS = &tls.Config{Certificates: []tls.Certificate{*d.keyPair(key+".tls", *pair)}}
	}
	return l
}

// URL is where a listener is reached, unless something stands in front of it.
func (l Listener) URL() string {
	if l.TLS != nil {
		return "https://" + l.Address
	}
	return "http://" + l.Address
}
