// Package proxy is the bank's gateway. It is set up from a config file and run
// with "qifeng serve"; pipeline.go reads as the life of a request.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/internal/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	idleTimeout   = 2 * time.Minute // between requests on one connection
	shutdownGrace = 10 * time.Second
)

type gateway struct {
	limits    config.Limits
	channel   channel.Settings
	verifier  admission.Verifier
	routes    call.Routes
	upstreams map[*call.Route]*upstream.Client
	owners    *owners.Table
	keys      *idempotency.Keys
	tasks     *tasks.Manager
	sealer    relay.Sealer
	log       *slog.Logger

	verdicts sync.Map        // of the requests between onHeader and their handler
	draining context.Context // ends when streams should
}

// Serve runs a gateway on listener until ctx ends. It then ends open streams
// with the reason "unavailable", hands its tasks over, and gives other calls ten seconds to finish.
func Serve(ctx context.Context, listener net.Listener, cfg *config.Gateway, batcher *hsmpool.Batcher, store ledger.Store, log *slog.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g := &gateway{
		limits:  cfg.Limits,
		channel: cfg.Channel,
		verifier: admission.Verifier{
			Authorities: cfg.Authorities,
			Apps:        cfg.Apps,
			Nonces:      store,
			Window:      cfg.Limits.ClockWindow.Duration,
			MaxBody:     int(cfg.Limits.RequestBody),
		},
		routes:    cfg.Routes,
		upstreams: map[*call.Route]*upstream.Client{},
		sealer:    relay.Sealer{Batcher: batcher, Patience: cfg.Signing.OutageTimeout},
		log:       log,
		draining:  ctx,
	}
	for _, route := range g.routes {
		g.upstreams[route] = upstream.NewClient(route.Upstream, route.TLS)
		defer g.upstreams[route].Close()
	}

	g.openLedger(ctx, cfg, store)
	go g.sealer.Watch(ctx)
	go g.channel.Watch(ctx, log)

	server := g.server()
	served := make(chan error, 1)
	go func() { served <- server.Serve(g.clients(listener)) }()
	var failure error
	select {
	case failure = <-served:
		stop()
		close(served)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.ShutdownWithContext(grace); err != nil {
		log.Warn("stopping with calls unfinished", "error", err)
	}
	g.tasks.Close(grace)
	_ = listener.Close() // in case the server had not yet begun to use it
	return errors.Join(failure, <-served)
}

func (g *gateway) openLedger(ctx context.Context, cfg *config.Gateway, store ledger.Store) {
	l := cfg.Ledger
	g.owners = &owners.Table{Rows: vault.Table[owners.Entry]{Records: store, Vault: l.Vault}, Retention: l.OwnerRetention.Duration}

	keys := idempotency.Options{Retention: l.IdempotencyRetention.Duration, MaxResult: int(l.StoredResult), Wait: g.limits.UpstreamTimeout.Duration}
	if cfg.Redis != nil {
		keys.Lease = l.Lease.Duration
	}
	g.keys = idempotency.New(store, l.Vault, keys)

	agents := map[string]tasks.Agent{}
	for route, client := range g.upstreams {
		if _, isA2A := route.Protocol.(a2a.Protocol); isA2A {
			agents[route.Path] = tasks.Agent{Route: route, Client: client}
		}
	}
	g.tasks = tasks.Start(ctx, tasks.Options{
		Book: l.Book(store), Owners: g.owners, Agents: agents, Recorders: l.Recorders, Log: g.log,
		MaxEvent: int(g.limits.Event), MaxBody: int(g.limits.ResponseBody), Timeout: g.limits.UpstreamTimeout.Duration,
	})
}

func (g *gateway) server() *fasthttp.Server {
	return &fasthttp.Server{
		HeaderReceived: g.onHeader,
		ExpectHandler:  g.onExpect,
		ErrorHandler:   g.onUnreadable,
		Handler:        g.handle,

		Concurrency:    g.limits.Connections,
		ReadBufferSize: int(g.limits.RequestHeaders),
		ReadTimeout:    g.limits.RequestTimeout.Duration,
		IdleTimeout:    idleTimeout,

		StreamRequestBody:            true,
		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		CloseOnShutdown:              true,
		Logger:                       quietLogger{g.log},
	}
}

// quietLogger leaves out fasthttp's arguments, which may quote a request.
type quietLogger struct{ log *slog.Logger }

func (l quietLogger) Printf(format string, _ ...any) { l.log.Debug("fasthttp: " + format) }
