// Package proxy is the bank's gateway. It is set up from a config file and run
// with "qifeng serve"; pipeline.go reads as the life of a request.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/access"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/front"
	"github.com/qifeng-gateway/qifeng/internal/guard"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/limits"
	"github.com/qifeng-gateway/qifeng/internal/logcap"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/recall"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/rounds"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/turnstile"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const shutdownGrace = 10 * time.Second

type gateway struct {
	limits  config.Limits
	channel channel.Settings
	routes  call.Routes
	guards  map[string]*guard.Policy
	log     *slog.Logger

	turnstile  *turnstile.Turnstile[sender]
	verifier   admission.Verifier
	identifier access.Identifier
	issuers    []string // their URLs
	limiter    *limits.Limiter
	warden     *access.Warden
	recaller   *recall.Recaller
	audit      *audit.Log

	owners     *owners.Table
	rounds     rounds.Table
	keys       *idempotency.Keys
	tasks      *tasks.Manager
	upstreams  map[string]*upstream.Client  // by route
	catalogues map[string]*catalogue.Keeper // likewise
	sealer     relay.Sealer

	draining context.Context // ends when streams should
}

// Serve runs a gateway on listener until ctx ends. It then ends open streams
// with the reason "unavailable", hands its tasks over, and gives other calls ten seconds to finish.
func Serve(ctx context.Context, listener net.Listener, cfg *config.Gateway, batcher *hsmpool.Batcher, store ledger.Store, log *slog.Logger) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	log = logcap.New(log)
	g := assemble(cfg, batcher, store, log)
	if err := g.openAudit(cfg.Audit, listener.Addr()); err != nil {
		return errors.Join(err, listener.Close())
	}
	stopParts := g.start(ctx)

	server := front.New(listener, front.Options{
		Handler: g.handle, TLS: g.channel.TLS(), Connections: g.limits.Connections, MaxHeader: int(g.limits.RequestHeaders),
		RequestTimeout: g.limits.RequestTimeout.Duration, WriteTimeout: g.limits.WriteTimeout.Duration, Log: log,
	})
	served := make(chan error, 1)
	go func() { served <- server.Serve() }()
	var failure error
	select {
	case failure = <-served:
		stop()
		close(served)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.Stop(grace); err != nil {
		log.Warn("stopping with calls unfinished", "error", err)
	}
	stopParts(grace)
	return errors.Join(failure, <-served, g.audit.Close())
}
