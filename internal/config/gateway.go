package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// Gateway is a checked gateway.yaml, with its keys loaded.
type Gateway struct {
	Dev bool
	// Version is a short SM3 of the file's text.
	Version     string
	Listen      string
	Authorities []string
	Channel     Channel
	StateDir    string
	Redis       *redisstore.Options // in place of StateDir, unless nil
	Ledger      Ledger
	Audit       Audit
	Signing     Signing
	Apps        identity.Registry
	Partners    map[string]*settings.Partner // by app
	Issuers     map[string]Issuer            // by name
	Policy      Policy
	Voucher     upstreamctx.Keyring // nil if upstreams are not told who is calling
	Routes      call.Routes
	Catalogues  Catalogues
	Guards      map[string]*Guard  // by the route's path
	Searches    map[string]*Search // likewise
	Limits      Limits
	Admin       *Admin   // nil for no admin listener
	Tracing     *Tracing // nil for no traces
	SampleBank  string   // its address, if "qifeng serve" is to run it
	Services    Services
	// These are the TLCP keys that are in devices.
	ListenerKeys, RouteKeys []TLCPKeys

	path     string
	text     string
	file     gatewayFile
	places   []place
	expiries expiries
	pinEnds  map[settings.Pin]time.Time
}

// Limits bound what a partner or an upstream can make the gateway hold or wait for.
type Limits struct {
	RequestBody    Size `yaml:"request_body"`
	RequestHeaders Size `yaml:"request_headers"`
	// RequestTimeout runs from a request's first byte to its last.
	RequestTimeout Duration `yaml:"request_timeout"`
	// ClockWindow is how far a timestamp may be from our clock, either way.
	ClockWindow Duration `yaml:"clock_window"`
	Connections Count    `yaml:"connections"`
	// Memory bounds all buffered requests, answers and queues together.
	Memory LargeSize `yaml:"memory"`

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
	Dev         bool          `yaml:"dev"`
	Listen      string        `yaml:"listen"`
	Authorities []string      `yaml:"authorities"`
	Channel     channelEntry  `yaml:"channel"`
	Instances   Count         `yaml:"instances"`
	StateDir    string        `yaml:"state_dir"`
	Redis       *redisEntry   `yaml:"redis"`
	Ledger      ledgerEntry   `yaml:"ledger"`
	Audit       Audit         `yaml:"audit"`
	Signing     signingEntry  `yaml:"signing"`
	Issuers     []issuerEntry `yaml:"issuers"`
	Policy      policyEntry   `yaml:"policy"`
	Context     *contextEntry `yaml:"upstream_context"`
	Apps        []appEntry    `yaml:"apps"`
	Routes      []routeEntry  `yaml:"routes"`
	Limits      Limits        `yaml:"limits"`
	Admin       adminEntry    `yaml:"admin"`
	Tracing     *tracingEntry `yaml:"tracing"`
	SampleBank  string        `yaml:"sample_bank"`
	Services    servicesEntry `yaml:"services"`
}

// LoadGateway reads a gateway's config, and reports all that is wrong with it.
// If the file could be decoded, a result comes with the error, fit only for finding more problems.
func LoadGateway(path string) (*Gateway, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseGateway(path, text)
}

func parseGateway(path, text string) (*Gateway, error) {
	file := gatewayFile{Instances: 1, Ledger: ledgerEntry{Settings: DefaultLedger}, Signing: defaultSigning, Limits: defaultLimits.fitTo(machineMemory())}
	d, err := parse(path, text, &file)
	if err != nil {
		return nil, noteKind(err, path, false)
	}
	d.checkMode(&file)
	d.checkInstances(&file)
	d.checkLimits(file.Limits)
	g := &Gateway{
		Version: d.version, Dev: file.Dev, path: path, text: text, file: file, places: d.places,
		Listen:       file.Listen,
		Authorities:  d.authorities(file.Authorities, file.Listen),
		Channel:      d.channel(file.Channel, file.Dev, file.Listen),
		ListenerKeys: d.takeTLCPKeys(),
		StateDir:     d.resolve(cmp.Or(file.StateDir, "state")),
		Ledger:       d.ledger(file.Ledger),
		Audit:        d.audit(file.Audit),
		Signing:      d.signing(file.Signing),
		Issuers:      d.issuers(file.Issuers, file.Dev),
		Policy:       d.policy(file.Policy, file.Dev),
		Voucher:      d.upstreamContext("upstream_context", file.Context),
		Routes:       d.routes(file.Routes, file.Dev),
		RouteKeys:    d.takeTLCPKeys(),
		Catalogues:   d.catalogues(file.Routes, file.Dev),
		Searches:     d.searches(file.Routes),
		SampleBank:   d.sampleBank(&file),
		Limits:       file.Limits,
		Admin:        d.admin(file.Admin, file.Dev),
		Tracing:      d.tracing(file.Tracing),
		expiries:     d.expiries,
		pinEnds:      d.pinEnds,
	}
	g.Services = d.services(&file, g)
	d.openings(file.Routes, g.Routes, g.Catalogues)
	g.Guards = d.guards(file.Routes, g.Catalogues)
	d.checkContextKey(file.Context, g.Routes, file.Dev)
	d.apps(file.Apps, g, file.Dev)
	if file.Redis != nil {
		d.require(file.StateDir == "", "state_dir", "is not used with redis; leave one of them out")
		g.Redis = d.redis(file.Redis)
		g.Redis.AllowUnsafe = file.Dev
	}
	return g, d.err()
}

// checkMode keeps development on loopback, and its shortcuts out of anything else.
func (d *document) checkMode(file *gatewayFile) {
	if file.Dev {
		d.check("listen", CheckLoopback(file.Listen))
		return
	}
	d.check("listen", CheckAddress(file.Listen))
	d.require(len(file.Authorities) > 0, "authorities", "is needed outside development")
	d.require(file.Context != nil, "upstream_context", "is needed outside development, so that upstreams can refuse what bypasses the gateway")
	for i, k := range file.Signing.Keys {
		d.require(k.Key.PrivateKey == "", fmt.Sprintf("signing.keys[%d].private_key", i), "only dev: true allows a software key; give public_key and devices")
	}
}

func (d *document) checkInstances(file *gatewayFile) {
	d.require(file.Instances >= 1, "instances", "must be at least 1")
	d.require(file.Instances <= 1 || file.Redis != nil, "instances",
		"several gateways need redis in place of state_dir: with a store of its own, each would accept the same request once")
}

func (d *document) checkLimits(l Limits) {
	d.require(l.RequestHeaders >= 1<<10 && l.RequestHeaders <= 1<<20, "limits.request_headers", "must be from 1KiB to 1MiB")
	d.require(l.Connections > 0, "limits.connections", "must be at least 1")
	d.require(l.Memory >= minMemory, "limits.memory", "must be at least 32MiB")
	d.require(int(l.Memory) >= 5*int(l.RequestBody), "limits.memory", "must be at least five times limits.request_body, or no such request could pass")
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
