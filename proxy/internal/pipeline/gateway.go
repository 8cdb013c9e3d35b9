// Package pipeline takes a request through the stages, given a config, a batcher
// and a store. pipeline.go reads as the life of a request.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/inventory"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/fleet"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/proxy/internal/catchup"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
	"github.com/qifeng-gateway/qifeng/proxy/internal/mcpinput"
	"github.com/qifeng-gateway/qifeng/proxy/internal/status"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

// A gateway is what outlasts a reload.
type gateway struct {
	current    atomic.Pointer[snapshot]
	lastReload atomic.Pointer[reloadOutcome] // nil before the first

	limits config.Limits
	store  ledger.Store
	vault  *vault.Vault
	log    *slog.Logger

	monitor *status.Monitor
	tracer  *tracing.Tracer // nil while tracing is off

	turnstile    *admission.Turnstile[sender]
	memory       *memory.Budget
	limiter      *limits.Limiter
	totals       *totals.Book
	fleet        *fleet.Member // nil with a store of its own
	reauthorizer *access.Reauthorizer
	recaller     *tasks.Recaller
	audit        *audit.Log
	inventory    *inventory.Keeper
	mender       *catchup.Mender

	owners *owners.Table
	rounds mcpinput.Table
	keys   *idempotency.Keys
	tasks  *tasks.Manager
	sealer relay.Sealer

	bareIDs *idempotency.BareIDs

	draining context.Context // ends when streams should
	overdue  context.Context // and when all other calls should
}

// Parts are what a gateway is made of.
type Parts struct {
	Config  *config.Gateway
	Batcher *hsmpool.Batcher
	Store   ledger.Store
	Log     *slog.Logger
	// Each of Reloads has Reload called, which returns the next config, with its keys in the Batcher.
	Reloads <-chan os.Signal
	Reload  func(running *config.Gateway) (*config.Gateway, error)
	// Grace is how long calls may take to finish at the end, ten seconds by default.
	Grace time.Duration
}

// Serve runs a gateway on listener until ctx ends. It then ends open streams
// with the reason "unavailable", hands its tasks over, and gives other calls their grace.
// When it returns, no call is running, and each has its outcome in the audit log.
func Serve(ctx context.Context, listener net.Listener, parts Parts) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	g := assemble(parts.Config, parts.Batcher, parts.Store, status.CapLog(parts.Log))
	if err := g.openAudit(parts.Config.Audit, listener.Addr()); err != nil {
		return errors.Join(err, listener.Close())
	}
	overdue, endCalls := context.WithCancel(context.Background())
	defer endCalls()
	g.overdue = overdue
	stopParts := g.start(ctx, parts)
	stopAdmin, err := g.serveAdmin()
	if err != nil {
		stop()
		stopParts(ctx)
		return errors.Join(err, listener.Close(), g.audit.Close())
	}
	if options := parts.Config.Tracing; options != nil {
		g.tracer = tracing.New(*options, instanceName(listener.Addr()), g.log)
		defer g.tracer.Close()
	}

	server := http1.New(listener, http1.Options{
		Handler: func(r *http1.Request) { g.current.Load().handle(r) },
		TLS:     g.currentTLS(), Connections: int(g.limits.Connections), MaxHeader: int(g.limits.RequestHeaders),
		RequestTimeout: g.limits.RequestTimeout.Duration, WriteTimeout: g.limits.WriteTimeout.Duration, Log: g.log,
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
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(parts.Grace, shutdownGrace))
	defer cancel()
	g.stopServing(grace, server, endCalls)
	stopParts(grace)
	stopAdmin() // only now, so that readiness has said "stopping"
	return errors.Join(failure, <-served, g.audit.Close())
}
