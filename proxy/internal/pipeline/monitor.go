package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/proxy/internal/status"
)

// probeApp owns the store check's nonces. No partner's ID has a space.
const probeApp = "readiness check"

func (g *Gateway) newMonitor() *status.Monitor {
	return status.New(g.state,
		status.Check{Name: "signer", Interval: time.Second / 4, Try: g.trySigner},
		status.Check{Name: status.Store, Interval: time.Second, Try: g.tryStore},
		status.Check{Name: "pdp", Interval: 2 * time.Second, Try: g.tryPolicy},
		status.Check{Name: "audit", Interval: time.Second, Try: func(context.Context) error { return g.audit.Failure() }})
}

// trySigner passes under overload, or a load balancer would take out one busy gateway after another.
func (g *Gateway) trySigner(context.Context) error {
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		return err
	}
	return nil
}

// tryStore makes the durable write that each request begins with. So it also
// fails on a full disk, and for as long as lost nonces have requests refused.
func (g *Gateway) tryStore(ctx context.Context) error {
	var nonce [16]byte
	_, _ = rand.Read(nonce[:])
	return g.store.UseNonce(ctx, probeApp, nonce, time.Now().Unix())
}

func (g *Gateway) tryPolicy(ctx context.Context) error {
	if server, remote := g.current.Load().policy.(interface{ Ping(context.Context) error }); remote {
		return server.Ping(ctx)
	}
	return nil
}

func (g *Gateway) state() status.State {
	now := g.current.Load()
	s := status.State{
		Stopping: g.draining.Err() != nil, ConfigVersion: now.config.Version, Expiries: now.config.Expiries(),
		Signing: g.sealer.Batcher.Status(), Events: g.sealer.Events.Load(),
		Gateways: g.fleet.Count(), Recalls: g.recaller.Pending(),
		Recorders: g.tasks.Busy(), RecorderLimit: g.tasks.Recorders, ChangedTools: map[string][]string{},
		Memory: g.memory.Held(), MemoryLimit: int(g.limits.Memory),
	}
	s.Revocations = g.reauthorizer.Revocations.Last()
	if g.gauges != nil {
		s.Gauges = g.gauges()
	}
	if last := g.lastReload.Load(); last != nil {
		s.Reloaded, s.ReloadError = last.at, last.err
	}
	for _, given := range now.config.Routes {
		to := given.Upstream
		shown := status.Route{Path: given.Path, Kind: now.config.AddressOf(given).Kind, Encrypts: given.Encrypt, Upstream: to.Scheme + "://" + to.Host + to.EscapedPath(), MaxCalls: given.Concurrency}
		shown.Calls, shown.Answered, shown.Failed = now.routes[given.Path].client.Activity()
		if finder := now.routes[given.Path].finder; finder != nil {
			index := status.Index{Route: given.Path}
			index.Tools, index.Updates = finder.Activity()
			s.Indexes = append(s.Indexes, index)
		}
		if given.Gathers() {
			r := now.routes[given.Path]
			shown.Gather(r.servers())
			s.Gathers, s.Loading = true, s.Loading || now.number == 0 && !r.catalogue.Settled()
		}
		s.Routes = append(s.Routes, shown)
	}
	for path, r := range now.routes {
		if r.catalogue != nil {
			s.ChangedTools[path] = r.catalogue.Changed()
		} else if r.cards != nil {
			s.ChangedTools[path] = r.cards.Changed()
		}
	}
	return s
}

func (r route) servers() (servers []status.Server) {
	for i, state := range r.catalogue.Servers() {
		client := r.client.Servers[i]
		calls, _, _ := client.Activity()
		servers = append(servers, status.Server{Name: client.Route.Server.Name, Up: state.Up, Tools: state.Tools, Calls: calls, MaxCalls: client.Route.Concurrency})
	}
	return servers
}

// serveAdmin follows start. Without an admin listener, nothing is checked or sampled.
func (g *Gateway) serveAdmin() (stop func(), err error) {
	settings := func() *config.Admin { return g.current.Load().config.Admin }
	if settings() == nil {
		return func() {}, nil
	}
	more := map[string]http.Handler{"POST " + upstreamctx.AuthorityPath: http.HandlerFunc(g.tellAuthority)}
	if g.assets != nil {
		more["GET /assets.json"] = g.assets
	}
	stopServing, err := status.Serve(settings, g.monitor, more, g.log)
	if err != nil {
		return nil, err
	}
	g.sealer.Batcher.Observe(g.monitor.Signed)
	stopMonitor := retry.Background(context.Background(), func(ctx context.Context) { g.monitor.Run(ctx, g.log) })
	return func() {
		stopServing()
		stopMonitor()
	}, nil
}
