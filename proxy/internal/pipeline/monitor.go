package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/status"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

// probeApp owns the store check's nonces. No partner's ID has a space.
const probeApp = "readiness check"

func (g *gateway) newMonitor() *status.Monitor {
	return status.New(g.state,
		status.Check{Name: "signer", Interval: time.Second / 4, Try: g.trySigner},
		status.Check{Name: status.Store, Interval: time.Second, Try: g.tryStore},
		status.Check{Name: "pdp", Interval: 2 * time.Second, Try: g.tryPolicy},
		status.Check{Name: "audit", Interval: time.Second, Try: func(context.Context) error { return g.audit.Failure() }})
}

// trySigner passes under overload, or a load balancer would take out one busy gateway after another.
func (g *gateway) trySigner(context.Context) error {
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		return err
	}
	return nil
}

// tryStore makes the durable write that each request begins with. So it also
// fails on a full disk, and for as long as lost nonces have requests refused.
func (g *gateway) tryStore(ctx context.Context) error {
	var nonce [16]byte
	_, _ = rand.Read(nonce[:])
	return g.store.UseNonce(ctx, probeApp, nonce, time.Now().Unix())
}

func (g *gateway) tryPolicy(ctx context.Context) error {
	if server, remote := g.current.Load().policy.(interface{ Ping(context.Context) error }); remote {
		return server.Ping(ctx)
	}
	return nil
}

func (g *gateway) state() status.State {
	e := g.current.Load()
	s := status.State{
		Stopping: g.draining.Err() != nil, ConfigVersion: e.config.Version, Expiries: e.config.Expiries(),
		Signing: g.sealer.Batcher.Status(), Events: g.sealer.Events.Load(),
		Gateways: g.fleet.Count(), Recalls: g.recaller.Pending(),
		Recorders: g.tasks.Busy(), RecorderLimit: g.tasks.Recorders, ChangedTools: map[string][]string{},
		Memory: g.memory.Held(), MemoryLimit: int(g.limits.Memory),
	}
	s.Revocations = g.reauthorizer.Revocations.Last()
	if last := g.lastReload.Load(); last != nil {
		s.Reloaded, s.ReloadError = last.at, last.err
	}
	for route, keeper := range e.catalogues {
		s.ChangedTools[route] = keeper.Changed()
	}
	for route, watch := range e.cards {
		s.ChangedTools[route] = watch.Changed()
	}
	return s
}

// serveAdmin follows start. Without an admin listener, nothing is checked or sampled.
func (g *gateway) serveAdmin() (stop func(), err error) {
	settings := func() *config.Admin { return g.current.Load().config.Admin }
	if settings() == nil {
		return func() {}, nil
	}
	stopServing, err := status.Serve(settings, g.monitor, g.log)
	if err != nil {
		return nil, err
	}
	g.sealer.Batcher.Observe(g.monitor.Signed)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { g.monitor.Run(ctx, g.log) })
	return func() {
		stopServing()
		cancel()
		running.Wait()
	}, nil
}

// beginTrace prefers a traceparent that the partner signed.
func (x *exchange) beginTrace(arrived time.Time) {
	if x.tracer != nil {
		x.trace = x.tracer.Begin(cmp.Or(x.call.Header[tracing.Header], string(x.http.Header.Peek(tracing.Header))), arrived)
	}
}

// reportAnswer comes once the answer is sealed, or its stream is ready to begin.
func (x *exchange) reportAnswer(arrived time.Time, decoded bool) {
	c, outcome := x.call, &x.trail.outcome
	facts := tracing.Facts{App: c.AppID, Status: cmp.Or(outcome.Status, http.StatusOK), Code: outcome.Code, Tool: c.Listing.Tool}
	if c.Route != nil {
		facts.Route = c.Route.Path
	}
	x.monitor.Answered(facts.Route, facts.Status, facts.Code, time.Since(arrived))
	if x.trace == nil {
		return
	}
	if facts.Request = x.call.Digest.String(); decoded { // or else its name is whatever the caller sent
		facts.Operation = c.Operation.Name
	}
	x.trace.Answered(facts)
}

// reportEnd takes a nil end for a stream that was aborted.
func (x *exchange) reportEnd(end *relay.End, aborted error) {
	reason := status.Aborted
	if end != nil {
		reason = string(end.Reason)
	} else if clientLeft(aborted) {
		reason = status.Left
	}
	x.monitor.StreamEnded(x.call.AppID, reason)
	x.trace.Streamed(reason, x.trail.outcome.Events)
}
