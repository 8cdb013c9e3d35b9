package pipeline

import (
	"context"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/codec/gather"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A snapshot is the gateway under one config. A reload replaces it, and a request keeps the one that admitted it, subject to review.
type snapshot struct {
	*Gateway
	number uint64 // among those that have been in force
	config *live.Gateway

	channel    peer.Settings
	server     secure.Server // zero for plain HTTP
	verifier   admission.Verifier
	identifier access.Identifier
	issuers    []string // their URLs
	policy     policy.PDP
	verdicts   *finder.Verdicts // of that policy, or nil
	stock      *stockTerms

	routes map[string]route // by path

	retire func() // ends its loops, and lets its calls go on
}

// A route is all that serves one path.
type route struct {
	client    *upstream.Client
	guard     *guard.Policy
	catalogue *catalogue.Keeper // nil without one
	finder    *finder.Finder    // nil without search
	cards     *cards.Watch      // nil unless they are pinned
}

// newSnapshot starts the loops of a config, which run until ctx ends or it is retired.
func (g *Gateway) newSnapshot(ctx context.Context, cfg *live.Gateway) *snapshot {
	s := &snapshot{
		Gateway: g, config: cfg, channel: cfg.Channel, server: cfg.Channel.Server(), policy: cfg.PDP, verdicts: finder.NewVerdicts(cfg.PDP), stock: newStockTerms(cfg),
		verifier: admission.Verifier{
			Authorities: cfg.Authorities, Apps: cfg.Apps, Nonces: g.store,
			Window: cfg.Limits.ClockWindow.Duration, MaxBody: int(cfg.Limits.RequestBody),
		},
		identifier: access.Identifier{Partners: cfg.Partners, Nonces: g.store, Mint: oauth.Mint{Vault: cfg.Vault}, Scheme: cfg.Channel.Scheme()},
		routes:     map[string]route{},
	}
	for _, issuer := range cfg.Issuers {
		s.issuers = append(s.issuers, issuer.URL())
	}

	ctx, endLoops := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { s.channel.Watch(ctx, g.log) })
	for _, given := range cfg.Routes {
		address := cfg.AddressOf(given)
		if address.Kind != "http" { // which has no tasks
			loops.Go(func() { s.keepAddress(ctx, address) })
		}
		r := s.newRoute(given, address)
		if s.routes[given.Path] = r; r.catalogue != nil {
			loops.Go(func() { r.catalogue.Run(ctx) })
		} else if r.cards != nil {
			loops.Go(func() { r.cards.Run(ctx) })
		}
	}
	s.retire = func() {
		endLoops()
		loops.Wait()
		now := g.current.Load()
		for path, r := range s.routes {
			if r.finder != nil && (now == s || now.routes[path].finder != r.finder) {
				r.finder.Close()
			}
			r.client.Close()
		}
	}
	return s
}

// newRoute has connections of its own. It keeps the sessions, the count of calls and the compiled schemas that its path has had.
func (s *snapshot) newRoute(given *call.Route, address config.RouteAddress) route {
	content, client := s.config.Content[given.Path], s.connect(given)
	if earlier := s.taskUpstreams.get(addressName(address.Kind, given.Path)); earlier != nil {
		client.Succeed(earlier)
	}
	r := route{client: client, guard: content.Guard, cards: cards.NewWatch(client, s.config.Tenants(), s.log)}
	if content.Catalogue.Classes != nil {
		r.catalogue = catalogue.NewKeeper(content.Catalogue, client, vault.Table[catalogue.Changes]{Records: s.store, Vault: s.vault}, s.log)
		if running := s.current.Load(); running != nil {
			r.catalogue.Succeed(running.routes[given.Path].catalogue)
		}
		if servers, gathers := client.Codec.(*gather.Codec); gathers {
			r.catalogue.OnChange(servers.Announce)
		}
	}
	if content.Search != nil {
		r.finder = s.finderOf(given.Path)
		r.finder.Follow(r.catalogue, *content.Search)
	}
	return r
}

// finderOf keeps a route's index over a reload.
func (g *Gateway) finderOf(path string) *finder.Finder {
	if running := g.current.Load(); running != nil && running.routes[path].finder != nil {
		return running.routes[path].finder
	}
	return finder.New()
}

// publish puts a snapshot in force.
func (s *snapshot) publish() {
	s.enlistUpstreams()
	for _, gap := range s.config.AmountGaps() {
		s.log.Error("calls that name amounts are refused", "why", gap)
	}
	if old := s.current.Load(); old != nil {
		s.number = old.number + 1
	}
	if old := s.current.Swap(s); old != nil {
		s.reauthorizer.Review()
		s.fleet.Reloaded()
		s.recaller.Review()
		old.retire()
	}
}

// currentPolicy is what open calls and running tasks are checked against.
type currentPolicy struct{ *Gateway }

func (p currentPolicy) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	return p.current.Load().policy.Decide(ctx, questions)
}

func (p currentPolicy) Version() string { return p.current.Load().policy.Version() }

// Acceptor makes each handshake under the config then in force. It is nil for plain HTTP, which no reload changes.
func (g *Gateway) Acceptor(alpn ...string) *secure.Acceptor {
	if server := g.current.Load().server; server.TLS == nil && server.TLCP == nil {
		return nil
	}
	return secure.NewAcceptor(func() secure.Server { return g.current.Load().server }, alpn...)
}
