package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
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
	Attempts int
	Timeout  time.Duration
}

type dispatchEntry struct {
	Listen      string           `yaml:"listen"`
	URL         string           `yaml:"url"`
	TLS         *keyPairEntry    `yaml:"tls"`
	Authority   authorityEntry   `yaml:"authority"`
	Lease       Duration         `yaml:"lease"`
	Concurrency *Count           `yaml:"concurrency"`
	Operations  []operationEntry `yaml:"operations"`
}

type authorityEntry struct {
	URLs []string  `yaml:"urls"`
	TLS  *tlsEntry `yaml:"tls"`
}

type operationEntry struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Worker      string    `yaml:"worker"`
	TLS         *tlsEntry `yaml:"tls"`
	Safety      string    `yaml:"safety"`
	Reversible  bool      `yaml:"reversible"`
	Attempts    *Count    `yaml:"attempts"`
	Timeout     Duration  `yaml:"timeout"`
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
	for i, given := range entry.Operations {
		key := fmt.Sprintf("%s.operations[%d]", key, i)
		d.require(s.Operations[given.Name] == nil, key+".name", "%q is the name of another operation", given.Name)
		s.Operations[given.Name] = d.operation(key, given, g)
	}
	var err error
	if s.Base, err = ParseServer(cmp.Or(entry.URL, s.URL())); entry.Listen != "" && d.check(key+".url", err) {
		d.require(strings.Trim(s.Base.Path, "/") == "", key+".url", "may have no path")
		d.claimRoutes(key, s, g.Routes)
	}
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
	var err error
	if op.Worker, err = ParseEndpoint(entry.Worker); !d.check(key+".worker", err) {
		return op
	}
	d.require(g.Dev || Protected(op.Worker), key+".worker", "must be https outside development, unless it is on loopback")
	d.require(g.Dev || g.file.Context == nil || g.file.Context.Key == "", key+".worker", "needs upstream_context.master_key, so that a worker cannot forge callers to the dispatcher")
	if entry.TLS != nil && d.require(op.Worker.Scheme == "https", key+".tls", "is not used with an http:// worker") {
		op.TLS = d.clientTLS(key+".tls", entry.TLS)
	}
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

// claimRoutes marks those that lead to the dispatcher. It leaves ownership to the gateway, which checks that only on an A2A route.
func (d *document) claimRoutes(key string, s *Dispatch, routes call.Routes) {
	for i, route := range routes {
		for _, server := range route.Upstreams() {
			if server.Upstream == nil || envelope.Authority(server.Upstream.Host) != envelope.Authority(s.Base.Host) {
				continue
			}
			at := fmt.Sprintf("routes[%d]", i)
			rules, isA2A := a2a.RulesOf(route)
			d.require(isA2A, at+".kind", "must be a2a, since its upstream is the dispatcher")
			d.require(!rules.Tenants, at+".multi_tenant", "is not needed: the dispatcher learns each caller's tenant from the gateway")
			d.require(s.Operations[strings.Trim(server.Upstream.Path, "/")] != nil, at+".upstream", "its path must be /NAME/, for one of %s.operations", key)
			route.Dispatched = true
		}
	}
}
