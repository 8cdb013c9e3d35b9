package pipeline

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
	"github.com/qifeng-gateway/qifeng/internal/state/fleet"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/proxy/internal/catchup"
	"github.com/qifeng-gateway/qifeng/proxy/internal/stock"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// tailShare is the part of limits.memory that is set aside for the latest events of tasks.
const tailShare = 8

// assemble makes a gateway's parts, and starts none of them.
func assemble(cfg *live.Gateway, batcher *hsmpool.Batcher, store ledger.Store, log *slog.Logger) *Gateway {
	l, tails := cfg.Ledger, int(cfg.Limits.Memory/tailShare)
	g := &Gateway{
		limits: cfg.Limits,
		store:  store,
		vault:  cfg.Vault,
		memory: memory.NewBudget(int(cfg.Limits.Memory)-tails, cfg.Limits.UpstreamTimeout.Duration),
		owners: &owners.Table{Rows: vault.Table[owners.Entry]{Records: store, Vault: cfg.Vault}, Retention: l.OwnerRetention.Duration},
		sealer: relay.Sealer{Batcher: batcher, Patience: cfg.Signing.OutageTimeout},
	}
	g.sessions.open = map[*session]struct{}{}
	g.entrance = g.newEntrance()
	g.monitor = g.newMonitor()
	log = g.monitor.Listen(log)
	g.log, g.limiter = log, limits.New(store, l.Lease.Duration, log)

	g.adapters = stock.NewAdapters(bankKeys(cfg), log)

	keys := idempotency.Options{Retention: l.IdempotencyRetention.Duration, MaxResult: int(l.StoredResult), Wait: g.limits.UpstreamTimeout.Duration}
	if cfg.Redis != nil {
		keys.Lease = l.Lease.Duration
		g.fleet = g.joinFleet(cfg)
	}
	g.totals = totals.New(totals.Rows{Records: store, Vault: cfg.Vault}, l.UTCOffset.Zone(), func(m totals.Move) func() error { return g.audit.Charge(m) })
	g.rounds.Rows.Records, g.rounds.Rows.Vault = store, cfg.Vault
	g.keys = idempotency.New(store, cfg.Vault, keys)
	g.mender = &catchup.Mender{Store: store, Vault: cfg.Vault, Keys: g.keys, Log: log, Window: cfg.Limits.ClockWindow.Duration, SealInterval: cfg.Audit.SealInterval.Duration}
	g.tasks = tasks.New(tasks.Options{
		Book: cfg.Book(store), Owners: g.owners, Readers: vault.Table[tasks.Readers]{Records: store, Vault: cfg.Vault},
		Agent: g.agentAt, Recorders: int(l.Recorders), Oversee: g.oversee, Log: log,
		MaxEvent: int(g.limits.Event), MaxBody: int(g.limits.ResponseBody), TailMemory: tails, Timeout: g.limits.UpstreamTimeout.Duration,
	})

	g.bareIDs = idempotency.NewBareIDs(g.keys, g.tasks.Book, g.owners)
	revocations := revocation.NewTable(store, cfg.Vault)
	g.recaller = &tasks.Recaller{Owners: g.owners, Tasks: g.tasks, Revocations: revocations, Log: log, Upstream: g.upstreamOf, Cancel: cancelTask}
	g.taskUpstreams.byName, g.mcpTasks.byTask = map[string]*upstream.Client{}, map[tasklog.Task]*mcpWatch{}
	g.recaller.Rounds = tasks.Rounds{Interval: roundIntervals * cfg.Policy.Recheck, Leads: g.fleet.Leads, Withdrawn: g.taskWithdrawn}
	g.reauthorizer = &access.Reauthorizer{
		Policy: currentPolicy{g}, Interval: cfg.Policy.Recheck,
		Revocations: &revocation.Mirror{Table: revocations}, OnRevocations: g.recaller.Notice,
	}
	return g
}

func (g *Gateway) joinFleet(cfg *live.Gateway) *fleet.Member {
	l := cfg.Ledger
	return fleet.New(fleet.Options{
		Rows: vault.Table[fleet.Roll]{Records: g.store, Vault: cfg.Vault}, Lease: l.Lease.Duration, Log: g.log,
		Terms:   fmt.Sprintf("clock_window %v, lease %v, utc_offset %s", cfg.Limits.ClockWindow, l.Lease, time.Now().In(l.UTCOffset.Zone()).Format("-07:00")),
		OnCount: g.limiter.ShareAmong, OnLead: func() { g.recaller.Review() },
	})
}

// start begins the work that no request asks for. Once ctx has ended and the
// server has stopped, stop hands the tasks over within its grace, and ends the rest.
func (g *Gateway) start(ctx context.Context, parts Parts) (stop func(grace context.Context)) {
	g.draining = ctx
	lastCall, endLoops := context.WithCancel(context.WithoutCancel(ctx)) // calls that are finishing are still watched
	var loops sync.WaitGroup
	g.inventory = inventory.Start(lastCall, g.audit, g.store, parts.Config)
	g.newSnapshot(lastCall, parts.Config).publish()
	awaitRecalls := g.recaller.Start(ctx)
	g.tasks.Start(ctx)
	loops.Go(func() { g.sealer.Watch(ctx, g.sessions.abortStreams) })
	loops.Go(func() { g.keepReloading(ctx, parts) })
	loops.Go(func() { g.inventory.Run(lastCall) })
	loops.Go(func() { g.reauthorizer.Run(lastCall) })
	loops.Go(func() { g.limiter.Run(lastCall) })
	loops.Go(func() { g.totals.Run(lastCall) })
	loops.Go(func() { g.fleet.Run(ctx) })
	return func(grace context.Context) {
		g.tasks.Close(grace)
		endLoops()
		loops.Wait()
		awaitRecalls()
		g.mcpTasks.close()
		g.current.Load().retire()
	}
}
