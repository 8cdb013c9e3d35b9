package pipeline

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/inventory"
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
	"github.com/qifeng-gateway/qifeng/proxy/internal/mcpinput"
	"github.com/qifeng-gateway/qifeng/proxy/internal/status"
	"github.com/qifeng-gateway/qifeng/proxy/internal/stock"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

// A Gateway is what outlasts a reload.
type Gateway struct {
	current    atomic.Pointer[snapshot]
	lastReload atomic.Pointer[reloadOutcome] // nil before the first

	limits config.Limits
	store  ledger.Store
	vault  *vault.Vault
	log    *slog.Logger

	monitor *status.Monitor
	tracer  *tracing.Tracer // nil while tracing is off

	entrance     *admission.Entrance
	memory       *memory.Budget
	limiter      *limits.Limiter
	totals       *totals.Book
	fleet        *fleet.Member // nil with a store of its own
	reauthorizer *access.Reauthorizer
	recaller     *tasks.Recaller
	audit        *audit.Log
	inventory    *inventory.Keeper
	mender       *catchup.Mender

	owners   *owners.Table
	rounds   mcpinput.Table
	keys     *idempotency.Keys
	tasks    *tasks.Manager
	sealer   relay.Sealer
	keySet   func(authority string) []byte
	openKeys func(...config.TLCPKeys) error
	gauges   func() []live.Gauge
	assets   http.Handler // or nil

	sessions sessions
	adapters *stock.Adapters

	bareIDs *idempotency.BareIDs

	taskUpstreams upstreams
	mcpTasks      mcpWatches

	draining context.Context // ends when streams should
	overdue  context.Context // and when all other calls should
	cutOff   context.Context // and when they have had their last word
	// EndCalls ends the calls that are still open, each within LastWord.
	EndCalls func()
	stops    []func(grace context.Context) // in their order
}

// Parts are what a gateway is made of.
type Parts struct {
	Config  *live.Gateway
	Batcher *hsmpool.Batcher
	Store   ledger.Store
	Log     *slog.Logger
	// KeySet returns the text of the published keys. Without it, none are.
	KeySet func(authority string) []byte
	// Each of Reloads has Reload called, which returns the next config, with its keys in the Batcher.
	Reloads <-chan os.Signal
	Reload  func(running *live.Gateway) (*live.Gateway, error)
	// OpenKeys is for a route that has left the config.
	OpenKeys func(...config.TLCPKeys) error
	// These may be nil.
	Reloaded func(accepted bool)
	Assets   http.Handler
	Gauges   func() []live.Gauge
}

// Start readies a gateway that will serve at an address. When ctx ends, it ends its open streams with the reason "unavailable".
func Start(ctx context.Context, address net.Addr, parts Parts) (*Gateway, error) {
	g := assemble(parts.Config, parts.Batcher, parts.Store, status.CapLog(parts.Log))
	g.keySet, g.openKeys, g.gauges, g.assets = parts.KeySet, parts.OpenKeys, parts.Gauges, parts.Assets
	if err := g.openAudit(parts.Config.Audit, address); err != nil {
		return nil, err
	}
	ctx, drain := context.WithCancel(ctx)
	g.overdue, g.EndCalls = context.WithCancel(context.Background())
	cutOff, cut := context.WithCancel(context.Background())
	context.AfterFunc(g.overdue, func() { time.AfterFunc(LastWord, cut) })
	g.cutOff = cutOff
	context.AfterFunc(ctx, func() { g.sessions.each((*session).endIfDraining) })
	context.AfterFunc(g.overdue, func() { g.sessions.each((*session).endOverdue) })
	g.stops = append(g.stops, func(context.Context) { drain() }, g.start(ctx, parts))
	stopAdmin, err := g.serveAdmin()
	if err != nil {
		return nil, errors.Join(err, g.Stop(ctx))
	}
	g.stops = append(g.stops, func(context.Context) { stopAdmin() }) // only then, so that readiness has said "stopping"
	if options := parts.Config.Tracing; options != nil {
		g.tracer = tracing.New(*options, instanceName(address), g.log)
	}
	return g, nil
}

// Log returns the gateway's own, which is capped, and feeds the status page.
func (g *Gateway) Log() *slog.Logger { return g.log }

// Entrance is where each connection must arrive.
func (g *Gateway) Entrance() *admission.Entrance { return g.entrance }

// Stop must follow the last call. It hands the tasks over within the grace, and closes the audit log.
func (g *Gateway) Stop(grace context.Context) error {
	defer g.EndCalls()
	if g.tracer != nil {
		defer g.tracer.Close()
	}
	for _, stop := range g.stops {
		stop(grace)
	}
	return g.audit.Close()
}

func instanceName(address net.Addr) string {
	host, _ := os.Hostname() // only a label
	return host + " " + address.String()
}

func (g *Gateway) openAudit(given config.Audit, address net.Addr) (err error) {
	options := audit.Options{
		Dir: given.Dir, SealInterval: given.SealInterval.Duration, Retention: given.Retention.Duration,
		Gateway: instanceName(address), Ledger: &audit.Ledger{Records: g.store, Vault: g.vault}, CatchUp: g.mender.CatchUp,
	}
	if early, ok := g.store.(admission.EarlyNonces); ok {
		options.Alongside = early.SyncNonces
	}
	g.audit, err = audit.Open(options, g.sealer.Batcher, g.log)
	g.recaller.Audit = g.audit
	return err
}
