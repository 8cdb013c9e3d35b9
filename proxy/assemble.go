package proxy

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/access"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/limits"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/recall"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/revocation"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/turnstile"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/internal/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// assemble makes a gateway's parts, and starts none of them.
func assemble(cfg *config.Gateway, batcher *hsmpool.Batcher, store ledger.Store, log *slog.Logger) *gateway {
	l := cfg.Ledger
	g := &gateway{
		limits:  cfg.Limits,
		channel: cfg.Channel,
		// A signature is under half of a call's work, so half of the CPUs keep all of them busy.
		turnstile: turnstile.New[sender](max(1, runtime.GOMAXPROCS(0)/2)),
		verifier: admission.Verifier{
			Authorities: cfg.Authorities,
			Apps:        cfg.Apps,
			Nonces:      store,
			Window:      cfg.Limits.ClockWindow.Duration,
			MaxBody:     int(cfg.Limits.RequestBody),
		},
		identifier: access.Identifier{Partners: cfg.Partners, Nonces: store, Scheme: cfg.Channel.Scheme()},
		limiter:    limits.New(store, l.Lease.Duration, log),
		routes:     cfg.Routes,
		guards:     cfg.Guards,
		upstreams:  map[string]*upstream.Client{},
		owners:     &owners.Table{Rows: vault.Table[owners.Entry]{Records: store, Vault: l.Vault}, Retention: l.OwnerRetention.Duration},
		sealer:     relay.Sealer{Batcher: batcher, Patience: cfg.Signing.OutageTimeout},
		log:        log,
	}
	for _, issuer := range cfg.Issuers {
		g.issuers = append(g.issuers, issuer.URL())
	}
	slices.Sort(g.issuers)
	agents := map[string]*upstream.Client{}
	for _, route := range g.routes {
		g.upstreams[route.Path] = upstream.NewClient(route, cfg.Voucher)
		if _, isA2A := route.Protocol.(a2a.Protocol); isA2A {
			agents[route.Path] = g.upstreams[route.Path]
		}
	}
	g.catalogues = map[string]*catalogue.Keeper{}
	for path, settings := range cfg.Catalogues {
		g.catalogues[path] = catalogue.NewKeeper(settings, g.upstreams[path], vault.Table[catalogue.Changes]{Records: store, Vault: l.Vault}, log)
	}

	keys := idempotency.Options{Retention: l.IdempotencyRetention.Duration, MaxResult: int(l.StoredResult), Wait: g.limits.UpstreamTimeout.Duration}
	if cfg.Redis != nil {
		keys.Lease = l.Lease.Duration
	}
	g.rounds.Rows.Records, g.rounds.Rows.Vault = store, l.Vault
	g.keys = idempotency.New(store, l.Vault, keys)
	g.tasks = tasks.New(tasks.Options{
		Book: l.Book(store), Owners: g.owners, Agents: agents, Recorders: l.Recorders, Oversee: g.oversee, Log: log,
		MaxEvent: int(g.limits.Event), MaxBody: int(g.limits.ResponseBody), Timeout: g.limits.UpstreamTimeout.Duration,
	})

	revocations := revocation.NewTable(store, l.Vault)
	g.recaller = &recall.Recaller{Owners: g.owners, Tasks: g.tasks, Upstreams: g.upstreams, Revocations: revocations, Log: log}
	g.warden = &access.Warden{
		Policy: cfg.Policy.PDP, Interval: cfg.Policy.Recheck,
		Revocations: &revocation.Mirror{Table: revocations}, OnRevocations: g.recaller.Notice,
	}
	return g
}

// start begins the work that no request asks for. Once ctx has ended and the
// server has stopped, stop hands the tasks over within its grace, and ends the rest.
func (g *gateway) start(ctx context.Context) (stop func(grace context.Context)) {
	g.draining = ctx
	lastCall, endLoops := context.WithCancel(context.WithoutCancel(ctx)) // calls that are finishing are still watched
	var loops sync.WaitGroup
	awaitRecalls := g.recaller.Start(ctx)
	g.tasks.Start(ctx)
	loops.Go(func() { g.sealer.Watch(ctx) })
	loops.Go(func() { g.channel.Watch(lastCall, g.log) })
	loops.Go(func() { g.warden.Run(lastCall) })
	loops.Go(func() { g.limiter.Run(lastCall) })
	for _, keeper := range g.catalogues {
		loops.Go(func() { keeper.Run(ctx) })
	}
	return func(grace context.Context) {
		g.tasks.Close(grace)
		endLoops()
		loops.Wait()
		awaitRecalls()
		for _, client := range g.upstreams {
			client.Close()
		}
	}
}
