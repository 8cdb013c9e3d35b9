package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// Gateway is a checked gateway.yaml, with its keys loaded.
type Gateway struct {
	Listen      string
	Authorities []string
	Channel     channel.Settings
	StateDir    string
	Redis       *redisstore.Options // in place of StateDir, unless nil
	Ledger      Ledger
	Signing     Signing
	Apps        identity.Registry
	Routes      call.Routes
	Limits      Limits
}

// Limits bound what a partner or an upstream can make the gateway hold or wait for.
type Limits struct {
	RequestBody    Size `yaml:"request_body"`
	RequestHeaders Size `yaml:"request_headers"`
	// RequestTimeout runs from a request's first byte to its last.
	RequestTimeout Duration `yaml:"request_timeout"`
	// ClockWindow is how far a timestamp may be from our clock, either way.
	ClockWindow Duration `yaml:"clock_window"`
	Connections int      `yaml:"connections"`

	ResponseBody Size `yaml:"response_body"`
	Event        Size `yaml:"event"`
	// UpstreamTimeout covers a whole response, or a stream's header.
	UpstreamTimeout Duration `yaml:"upstream_timeout"`
	// WriteTimeout is how long a client may leave an answer unread.
	WriteTimeout Duration `yaml:"write_timeout"`
	// KeepAlive is the longest silence on a stream before a comment.
	KeepAlive Duration `yaml:"keep_alive"`
}

var defaultLimits = Limits{
	RequestBody:     4 << 20,
	RequestHeaders:  32 << 10,
	RequestTimeout:  Duration{30 * time.Second},
	ClockWindow:     Duration{5 * time.Minute},
	Connections:     20000,
	ResponseBody:    envelope.MaxBody,
	Event:           envelope.MaxPayload,
	UpstreamTimeout: Duration{2 * time.Minute},
	WriteTimeout:    Duration{30 * time.Second},
	KeepAlive:       Duration{15 * time.Second},
}

type gatewayFile struct {
	Dev         bool         `yaml:"dev"`
	Listen      string       `yaml:"listen"`
	Authorities []string     `yaml:"authorities"`
	Channel     channelEntry `yaml:"channel"`
	StateDir    string       `yaml:"state_dir"`
	Redis       *redisEntry  `yaml:"redis"`
	Ledger      ledgerEntry  `yaml:"ledger"`
	Signing     signingEntry `yaml:"signing"`
	Apps        []appEntry   `yaml:"apps"`
	Routes      []routeEntry `yaml:"routes"`
	Limits      Limits       `yaml:"limits"`
}

type appEntry struct {
	ID             string           `yaml:"id"`
	SigningKeys    []publicKeyEntry `yaml:"signing_keys"`
	EncryptionKeys []publicKeyEntry `yaml:"encryption_keys"`
}

// LoadGateway reads a gateway's config, and reports all that is wrong with it.
func LoadGateway(path string) (*Gateway, error) {
	file := gatewayFile{Ledger: ledgerEntry{Settings: DefaultLedger}, Signing: defaultSigning, Limits: defaultLimits}
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	d.checkDevelopment(file.Dev, file.Listen)
	d.checkLimits(file.Limits)
	g := &Gateway{
		Listen:      file.Listen,
		Authorities: d.authorities(file.Authorities, file.Listen),
		Channel:     d.channel(file.Channel, file.Dev, file.Listen),
		StateDir:    d.resolve(cmp.Or(file.StateDir, "state")),
		Ledger:      d.ledger(file.Ledger),
		Signing:     d.signing(file.Signing),
		Apps:        d.apps(file.Apps),
		Routes:      d.routes(file.Routes),
		Limits:      file.Limits,
	}
	if file.Redis != nil {
		d.require(file.StateDir == "", "state_dir", "is not used with redis; leave one of them out")
		g.Redis = d.redis(file.Redis)
		g.Redis.AllowUnsafe = file.Dev
	}
	return g, d.err()
}

func (d *document) checkLimits(l Limits) {
	d.require(l.RequestHeaders >= 1<<10 && l.RequestHeaders <= 1<<20, "limits.request_headers", "must be from 1KiB to 1MiB")
	d.require(l.Connections > 0, "limits.connections", "must be at least 1")
	d.require(l.ResponseBody <= envelope.MaxBody, "limits.response_body", "the profile allows at most 64MiB")
	d.require(l.Event <= envelope.MaxPayload, "limits.event", "the profile allows at most 16MiB")
}

func (d *document) authorities(hosts []string, listen string) (authorities []string) {
	if len(hosts) == 0 {
		hosts = []string{listen}
	}
	for _, host := range hosts {
		d.require(!strings.ContainsAny(host, "/ "), "authorities", "%q is not a host or host:port", host)
		authorities = append(authorities, envelope.Authority(host))
	}
	return authorities
}

func (d *document) apps(entries []appEntry) identity.Registry {
	registry := identity.Registry{}
	uses := map[envelope.KeyID]string{}
	keysFor := func(key string, entries []publicKeyEntry) []envelope.TrustedKey {
		keys := d.trustedKeys(key, entries)
		for _, k := range keys {
			other, used := uses[k.Key.ID()]
			d.require(!used || other == key, key, "key %s is also in %s; a key has one owner and one use", k.Key.ID(), other)
			uses[k.Key.ID()] = key
		}
		return keys
	}
	for i, entry := range entries {
		key := fmt.Sprintf("apps[%d]", i)
		d.require(envelope.ValidAppID(entry.ID), key+".id", "must be 1 to 64 letters, digits, dots, underscores or hyphens")
		d.require(registry[entry.ID] == nil, key+".id", "%s is registered already", entry.ID)
		d.require(len(entry.SigningKeys) > 0, key+".signing_keys", "needs at least one key")
		registry[entry.ID] = &identity.App{
			ID:             entry.ID,
			SigningKeys:    keysFor(key+".signing_keys", entry.SigningKeys),
			EncryptionKeys: keysFor(key+".encryption_keys", entry.EncryptionKeys),
		}
	}
	return registry
}
