package backends

import (
	"context"
	"net/http"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/live"
)

// A Rig gives a gateway that has company in its process, of services or of a test, what no file could say. It travels in a
// context, as net/http's own hooks do, so that it is no part of package proxy's API.
type Rig struct {
	// Load stands in for reading the config. At the start, running is nil.
	Load func(running *live.Gateway) (*live.Gateway, error)
	// Reloaded, if set, learns whether the gateway has accepted what Load last gave.
	Reloaded func(accepted bool)
	// Batcher, if set, stands in for the config's keys.
	Batcher *hsmpool.Batcher
	// Gauges, if set, returns more for the status page and the metrics. It must not wait.
	Gauges func() []live.Gauge
	// Assets, if set, serves the status page's view of them.
	Assets http.Handler
}

type rigKey struct{}

// WithRig returns a context for proxy.Serve.
func WithRig(ctx context.Context, rig Rig) context.Context {
	return context.WithValue(ctx, rigKey{}, rig)
}

// RigOf returns the context's Rig, or else one that reads a file.
func RigOf(ctx context.Context, configPath string) Rig {
	if rig, ok := ctx.Value(rigKey{}).(Rig); ok {
		return rig
	}
	return Rig{Load: func(running *live.Gateway) (*live.Gateway, error) {
		if running == nil {
			return live.Load(configPath)
		}
		return running.Reload()
	}}
}
