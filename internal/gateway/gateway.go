// Package gateway takes a request through the stages, given a config, a batcher
// and a store. pipeline.go reads as the life of a request.
package gateway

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
	"github.com/qifeng-gateway/qifeng/internal/access"
	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/catchup"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/fleet"
	"github.com/qifeng-gateway/qifeng/internal/front"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/inventory"
	"github.com/qifeng-gateway/qifeng/internal/limits"
	"github.com/qifeng-gateway/qifeng/internal/logcap"
	"github.com/qifeng-gateway/qifeng/internal/memory"
	"github.com/qifeng-gateway/qifeng/internal/monitor"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/recall"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/rounds"
	"github.com/qifeng-gateway/qifeng/internal/tasks"
	"github.com/qifeng-gateway/qifeng/internal/totals"
	"github.com/qifeng-gateway/qifeng/internal/tracing"
	"github.com/qifeng-gateway/qifeng/internal/turnstile"
	"github.com/qifeng-gateway/qifeng/internal/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A gateway is what outlasts a reload.
type gateway struct {
	current    atomic.Pointer[edition]
	lastReload atomic.Pointer[reloadOutcome] // nil before the first

	limits config.Limits
	store  ledger.Store
	vault  *vault.Vault
	log    *slog.Logger

	monitor *monitor.Monitor
	tracer  *tracing.Tracer // nil while tracing is off

	turnstile *turnstile.Turnstile[sender]
	memory    *memory.Budget
	limiter   *limits.Limiter
	totals    *totals.Book
	fleet     *fleet.Member // nil with a store of its own
	warden    *access.Warden
	recaller  *recall.Recaller
	audit     *audit.Log
	inventory *inventory.Keeper
	mender    *catchup.Mender

	owners *owners.Table
	rounds rounds.Table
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
	g := assemble(parts.Config, parts.Batcher, parts.Store, logcap.New(parts.Log))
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

	server := front.New(listener, front.Options{
		Handler: func(r *front.Request) { g.current.Load().handle(r) },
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
