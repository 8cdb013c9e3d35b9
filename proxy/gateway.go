// Package proxy is the bank's gateway. It is set up from a config file and run
// with "qifeng serve"; pipeline.go reads as the life of a request.
package proxy

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	idleTimeout   = 2 * time.Minute // between requests on one connection
	shutdownGrace = 10 * time.Second
)

type gateway struct {
	limits    config.Limits
	verifier  admission.Verifier
	routes    call.Routes
	upstreams map[*call.Route]*upstream.Client
	sealer    relay.Sealer
	log       *slog.Logger

	verdicts sync.Map        // of the requests between onHeader and their handler
	draining context.Context // ends when streams should
}

// Serve runs a gateway on listener until ctx ends. It then ends open streams
// with the reason "unavailable", and gives other calls ten seconds to finish.
func Serve(ctx context.Context, listener net.Listener, cfg *config.Gateway, batcher *hsmpool.Batcher, nonces ledger.Nonces, log *slog.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g := &gateway{
		limits: cfg.Limits,
		verifier: admission.Verifier{
			Authorities: cfg.Authorities,
			Apps:        cfg.Apps,
			Nonces:      nonces,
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
		g.upstreams[route] = upstream.NewClient(route.Upstream)
		defer g.upstreams[route].Close()
	}

	go g.sealer.Watch(ctx)

	server := g.server()
	served := make(chan error, 1)
	go func() { served <- server.Serve(clientListener{listener, cfg.Limits.WriteTimeout.Duration}) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.ShutdownWithContext(grace); err != nil {
		log.Warn("stopping with calls unfinished", "error", err)
	}
	_ = listener.Close() // in case the server had not yet begun to use it
	return <-served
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
