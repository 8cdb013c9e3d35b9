// Package proxy runs the bank's gateway in a Go program, as "qifeng serve" does.
// The life of a request is in internal/gateway/pipeline.go.
package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/selftest"
	"github.com/qifeng-gateway/qifeng/internal/wiring"
)

// Options hold what a gateway.yaml does not. All may be left out.
type Options struct {
	// FirstStart vouches that no gateway has ever accepted a request for this authority.
	// Without it, an empty store counts as lost, and requests are refused for one clock window.
	FirstStart bool
	// Each of Reloads has the config read again. A bad one is logged, and changes nothing.
	Reloads <-chan os.Signal
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Serve runs the gateway of a gateway.yaml until ctx ends. It then ends open streams with
// the reason "unavailable", hands its tasks over, and gives other calls ten seconds to finish.
//
// A call into an HSM driver holds a thread, so the first device raises GOMAXPROCS
// by four, unless the environment sets it.
func Serve(ctx context.Context, configPath string, options Options) error {
	if err := selftest.Run(); err != nil {
		return err
	}
	cfg, err := config.LoadGateway(configPath)
	if err != nil {
		return err
	}
	return wiring.Run(ctx, cfg, wiring.Options{FirstStart: options.FirstStart, Reloads: options.Reloads, Logger: cmp.Or(options.Logger, slog.Default())})
}
