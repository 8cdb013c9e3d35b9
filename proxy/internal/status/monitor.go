// Package status knows how a gateway is doing. docs/operators/monitoring.md lists its metrics.
//
// Counts are pushed to it as things happen. The rest is a State, which it asks for when someone looks.
package status

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

// State is a gateway at one moment.
type State struct {
	Stopping      bool
	ConfigVersion string
	// Gathers says that a route has many servers, and Loading that they have not yet all had their first poll.
	Gathers, Loading bool
	// Reloaded is when a reload was last tried, and ReloadError why it was refused.
	Reloaded    time.Time
	ReloadError error

	Routes                   []Route
	Indexes                  []Index
	Signing                  hsmpool.Status
	Events                   uint64 // submitted for a seal, since the start
	Recorders, RecorderLimit int
	Gateways, Recalls        int
	Memory                   map[string]int // by app
	MemoryLimit              int
	ChangedTools             map[string][]string // by route
	Revocations              revocation.List
	Expiries                 map[config.Expiring]time.Time
	Gauges                   []live.Gauge
}

// An Index is that of a route with search.
type Index struct {
	Route   string
	Tools   int
	Updates uint64
}

// A Monitor is safe for concurrent use.
type Monitor struct {
	counts
	state   func() State
	started time.Time
	checks  []*check
	alerts  alerts
	history history
}

// New returns a Monitor that is ready once Run has seen each check pass.
func New(state func() State, checks ...Check) *Monitor {
	m := &Monitor{counts: newCounts(), state: state, started: time.Now()}
	for _, c := range checks {
		m.checks = append(m.checks, &check{Check: c, err: errUntried})
	}
	return m
}

// Run tries the checks and keeps the history, until ctx ends.
func (m *Monitor) Run(ctx context.Context, log *slog.Logger) {
	var loops sync.WaitGroup
	for _, c := range m.checks {
		loops.Go(func() { retry.Every(ctx, c.Interval, func() { c.try(ctx, log) }) })
	}
	retry.Every(ctx, sampleInterval, func() {
		s := m.state()
		m.history.add(m.read(s))
		m.alerts.noteDevices(s.Signing.Devices)
	})
	loops.Wait()
}

// Metrics returns all that Prometheus may scrape.
func (m *Monitor) Metrics() prometheus.Gatherer {
	asked := prometheus.NewRegistry()
	asked.MustRegister(gauges{m}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return prometheus.Gatherers{m.registry, asked}
}
