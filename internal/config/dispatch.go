package config

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Dispatch sets up the A2A server whose tasks the bank's workers do.
type Dispatch struct {
	Listener
	// Base is the URL under which the gateway's routes name it.
	Base        *url.URL
	Authority   Authority
	Lease       time.Duration
	Concurrency int
	// Retention runs from a task's end.
	Retention  time.Duration
	Operations map[string]*Operation
	Terminals  []Terminal
}

// An Authority is the gateways' admin listeners, any of which can say whether a task may go on.
type Authority struct {
	URLs  []string
	TLS   *tls.Config
	Token string
}

// An Operation is one kind of task, which is served as an agent of its own.
type Operation struct {
	Name, Description string
	Worker            *url.URL
	TLS               *tls.Config
	// Fenced says that the downstream refuses an old generation. Otherwise it only absorbs a repeat.
	Fenced, Reversible bool
	// Attempts and Timeout are for each step.
	Attempts  int
	Timeout   time.Duration
	Documents Documents
}

type dispatchEntry struct {
	Listen      string           `yaml:"listen"`
	URL         string           `yaml:"url"`
	TLS         *keyPairEntry    `yaml:"tls"`
	Authority   authorityEntry   `yaml:"authority"`
	Lease       Duration         `yaml:"lease"`
	Concurrency *Count           `yaml:"concurrency"`
	Operations  []operationEntry `yaml:"operations"`
	Terminals   []terminalEntry  `yaml:"terminals"`
}

type authorityEntry struct {
	URLs []string  `yaml:"urls"`
	TLS  *tlsEntry `yaml:"tls"`
}

type operationEntry struct {
	Name        string         `yaml:"name"`
	Description string         `yaml:"description"`
	Worker      string         `yaml:"worker"`
	TLS         *tlsEntry      `yaml:"tls"`
	Safety      string         `yaml:"safety"`
	Reversible  bool           `yaml:"reversible"`
	Attempts    *Count         `yaml:"attempts"`
	Timeout     Duration       `yaml:"timeout"`
	Documents   documentsEntry `yaml:"documents"`
}

var operationName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)

func (d *document) dispatch(key string, entry dispatchEntry, g *Gateway) *Dispatch {
	s := &Dispatch{
		Listener: d.listener(key, entry.Listen, entry.TLS, g.Dev),
		Lease:    d.atMost(key+".lease", entry.Lease, 10*time.Second, 10*time.Minute), Concurrency: entry.Concurrency.or(200),
		Retention: g.Ledger.OwnerRetention.Duration, Operations: map[string]*Operation{},
	}
	d.require(s.Lease >= 300*time.Millisecond, key+".lease", "must be at least 300ms")
	d.require(s.Concurrency >= 1 && s.Concurrency <= 10000, key+".concurrency", "must be from 1 to 10000")
	d.require(g.file.Context != nil, key, "needs upstream_context, by which it learns who is calling")
	d.require(len(entry.Operations) > 0, key+".operations", "needs at least one operation")
	for key, given := range items(key+".operations", entry.Operations) {
		d.require(s.Operations[given.Name] == nil, key+".name", "%q is the name of another operation", given.Name)
		s.Operations[given.Name] = d.operation(key, given, g)
	}
	s.Base, s.Terminals = d.base(key, entry.URL, s.Listener), d.terminals(key+".terminals", entry.Terminals, g.file.Apps)
	d.claimRoutes(key, s, g)
	return s
}

func (d *document) operation(key string, entry operationEntry, g *Gateway) *Operation {
	op := &Operation{
		Name: entry.Name, Description: cmp.Or(entry.Description, entry.Name), Reversible: entry.Reversible,
		Attempts: entry.Attempts.or(10), Timeout: d.atMost(key+".timeout", entry.Timeout, 10*time.Minute, day),
	}
	d.require(operationName.MatchString(op.Name), key+".name", "must be 1 to 64 letters, digits, underscores or hyphens")
	d.require(op.Attempts >= 1, key+".attempts", "must be at least 1")
	op.Fenced = strings.EqualFold(entry.Safety, "fenced")
	d.require(op.Fenced || strings.EqualFold(entry.Safety, "idempotent"), key+".safety",
		"must be fenced or idempotent: a step is sent again after a crash, and any other would take effect twice")
	op.Worker, op.TLS = d.upstreamURL(key+".worker", entry.Worker, entry.TLS, key+".tls", g.Dev)
	d.require(g.Dev || g.file.Context == nil || g.file.Context.Key == "", key+".worker", "needs upstream_context.master_key, so that a worker cannot forge callers to the dispatcher")
	op.Documents = d.documents(key+".documents", entry.Documents, g.Ledger.OwnerRetention.Duration)
	return op
}

func (d *document) authority(key string, entry authorityEntry, admin *Admin) (a Authority) {
	if !d.require(admin != nil, key, "needs the admin section, since the dispatcher asks that listener whether a task may go on") {
		return a
	}
	a = Authority{TLS: d.clientTLS(key+".tls", entry.TLS), Token: admin.Token}
	if entry.URLs == nil && d.require(CheckLoopback(admin.Listen) == nil && !strings.HasSuffix(admin.Listen, ":0"), key+".urls",
		"must list the gateways' admin listeners, unless admin.listen is on loopback with a fixed port") {
		a.URLs = []string{Listener{admin.Listen, admin.TLS}.URL()}
	}
	for _, text := range entry.URLs {
		if server, err := ParseServer(text); d.check(key+".urls", err) && d.require(Protected(server), key+".urls", "%s must be https, unless it is on loopback", server.Host) {
			a.URLs = append(a.URLs, strings.TrimSuffix(text, "/"))
		}
	}
	d.require(entry.URLs == nil || len(entry.URLs) > 0, key+".urls", "needs at least one URL")
	return a
}

// claimRoutes marks those that lead to the dispatcher. It leaves the ownership of tasks to the gateway, which checks that only on an A2A route.
func (d *document) claimRoutes(key string, s *Dispatch, g *Gateway) {
	served := map[Delivery]string{}
	routesTo(s.Base, g, func(at string, route *call.Route, entry *routeEntry, path string) {
		if way, ok := map[string]Delivery{DocumentsPath: ByReference, TerminalsPath: ToTerminal}[path]; ok {
			served[way] = cmp.Or(served[way], route.Path)
			d.require(entry.Kind == "http", at+".kind", "must be http, since its upstream serves documents")
			d.require(entry.Encrypt || path != TerminalsPath, at+".encrypt", "must be true, so that only a terminal can read what it fetches")
			d.unguard(at, entry, "an operation's documents.deliver says who may have them whole")
			route.Service = call.Documents
			return
		}
		rules, isA2A := a2a.RulesOf(route)
		d.require(isA2A, at+".kind", "must be a2a, since its upstream is the dispatcher")
		d.require(!rules.Tenants, at+".multi_tenant", "is not needed: the dispatcher learns each caller's tenant from the gateway")
		op := s.Operations[strings.Trim(path, "/")]
		if d.require(op != nil, at+".upstream", "its path must be /NAME/, for one of %s.operations", key) && op.Documents.Deliver == Inline {
			d.unguard(at, entry, "its operation delivers documents inline, and their digests would give away what was masked")
		}
		route.Service = call.Dispatcher
	})
	for name, op := range s.Operations {
		way := op.Documents.Deliver
		op.Documents.Route = served[way]
		d.require(way == "" || way == Inline || served[way] != "", key+".operations", "%s needs a route to the dispatcher's %s", name, map[Delivery]string{ByReference: DocumentsPath, ToTerminal: TerminalsPath}[way])
	}
}
