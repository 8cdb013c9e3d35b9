package pipeline

import (
	"context"
	"crypto/tls"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A snapshot is the gateway under one config. A reload replaces it, and a request keeps the one that admitted it, subject to review.
type snapshot struct {
	*Gateway
	config *config.Gateway

	channel    peer.Settings
	tls        *tls.Config // nil for plain HTTP
	verifier   admission.Verifier
	identifier access.Identifier
	issuers    []string // their URLs
	policy     policy.PDP

	routes     call.Routes
	upstreams  map[string]*upstream.Client  // by route
	catalogues map[string]*catalogue.Keeper // likewise
	cards      map[string]*cards.Watch
	guards     map[string]*guard.Policy

	retire func() // ends its loops, and lets its calls go on
}

// newSnapshot starts the loops of a config, which run until ctx ends or it is retired.
func (g *Gateway) newSnapshot(ctx context.Context, cfg *config.Gateway) *snapshot {
	s := &snapshot{
		Gateway: g, config: cfg, channel: cfg.Channel, tls: cfg.Channel.TLS(), policy: cfg.Policy.PDP,
		verifier: admission.Verifier{
			Authorities: cfg.Authorities, Apps: cfg.Apps, Nonces: g.store,
			Window: cfg.Limits.ClockWindow.Duration, MaxBody: int(cfg.Limits.RequestBody),
		},
		identifier: access.Identifier{Partners: cfg.Partners, Nonces: g.store, Scheme: cfg.Channel.Scheme()},
		routes:     cfg.Routes, guards: cfg.Guards,
		upstreams: map[string]*upstream.Client{}, catalogues: map[string]*catalogue.Keeper{},
	}
	for _, issuer := range cfg.Issuers {
		s.issuers = append(s.issuers, issuer.URL())
	}

	ctx, endLoops := context.WithCancel(ctx)
	var loops sync.WaitGroup
	for _, route := range s.routes {
		client, address := s.connect(route), cfg.AddressOf(route)
		if earlier := g.taskUpstreams.get(addressName(address.Kind, route.Path)); earlier != nil {
			client.Succeed(earlier)
		}
		if s.upstreams[route.Path] = client; address.Kind != "http" { // which has no tasks
			loops.Go(func() { s.keepAddress(ctx, address) })
		}
	}
	loops.Go(func() { s.channel.Watch(ctx, g.log) })
	for path, settings := range cfg.Catalogues {
		keeper := catalogue.NewKeeper(settings, s.upstreams[path], vault.Table[catalogue.Changes]{Records: g.store, Vault: g.vault}, g.log)
		s.catalogues[path] = keeper
		loops.Go(func() { keeper.Run(ctx) })
	}
	s.watchCards(ctx, &loops)
	s.retire = func() {
		endLoops()
		loops.Wait()
		for _, client := range s.upstreams {
			client.Close()
		}
	}
	return s
}

// watchCards starts a Watch for each route with pinned cards.
func (s *snapshot) watchCards(ctx context.Context, loops *sync.WaitGroup) {
	var tenants []string
	for _, partner := range s.config.Partners {
		tenants = append(tenants, partner.Tenants...)
	}
	s.cards = map[string]*cards.Watch{}
	for path, client := range s.upstreams {
		if watch := cards.NewWatch(client, tenants, s.log); watch != nil {
			s.cards[path] = watch
			loops.Go(func() { watch.Run(ctx) })
		}
	}
}

// publish puts a snapshot in force. A route that it lacks is still known to the tasks that run there.
func (s *snapshot) publish() {
	s.enlistUpstreams()
	for _, gap := range s.config.AmountGaps() {
		s.log.Error("calls that name amounts are refused", "why", gap)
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

// TLS returns nil for plain HTTP, which no reload changes.
func (g *Gateway) TLS() *tls.Config {
	if g.current.Load().tls == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return g.current.Load().tls, nil }}
}
