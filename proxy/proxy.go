// Package proxy runs the bank's gateway in a Go program, as "qifeng serve" does.
// The life of a request is in proxy/internal/pipeline/pipeline.go.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/live/selftest"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/keypub"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/proxy/internal/pipeline"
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

	// Listener takes the place of the config's address, and is closed once it has been served.
	Listener net.Listener
	// Store takes the place of the config's ledger, and is left open. Its window must be the config's.
	Store ledger.Store
	// Drivers serve the config's devices that have "driver: NAME", by that name.
	Drivers map[string]hsmpool.Driver
	// Grace is how long calls may take to finish at the end, ten seconds by default.
	Grace time.Duration
}

// Serve runs the gateway of a gateway.yaml until ctx ends. It then ends open streams with
// the reason "unavailable", hands its tasks over, and gives other calls their grace. It listens only once all else is ready.
//
// A call into an HSM driver holds a thread, so the first device raises GOMAXPROCS
// by four, unless the environment sets it.
func Serve(ctx context.Context, configPath string, options Options) error {
	if err := selftest.Run(); err != nil {
		return err
	}
	return run(ctx, backends.RigOf(ctx, configPath), options)
}

func run(ctx context.Context, rig backends.Rig, options Options) (err error) {
	log := cmp.Or(options.Logger, slog.Default())
	cfg, err := rig.Load(nil)
	if err != nil {
		return err
	}
	parts := pipeline.Parts{Config: cfg, Batcher: rig.Batcher, Store: options.Store, Log: log, Reloads: options.Reloads, Reload: rig.Load, Reloaded: rig.Reloaded, Gauges: rig.Gauges, Assets: rig.Assets}

	keychain := &backends.Keychain{Drivers: options.Drivers, Log: log}
	defer keychain.Close()
	if err := openTLCPKeys(keychain, &parts); err != nil {
		return err
	}
	var sealing *backends.Sealing
	if parts.Batcher == nil {
		if sealing, err = backends.OpenSealing(cfg.Signing, options.Drivers, log); err != nil {
			return err
		}
		defer sealing.Close()
	}
	if parts.Store == nil {
		if parts.Store, err = backends.OpenStore(cfg, options.FirstStart, log); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, parts.Store.Close()) }()
	}
	if sealing != nil {
		defer publishKeys(ctx, sealing, &parts)()
	}
	if cfg.Redis == nil {
		stopLending, err := storerpc.Serve(cfg.StateDir, parts.Store)
		if err != nil {
			return err
		}
		defer stopLending()
	}
	if options.Listener == nil {
		if options.Listener, err = net.Listen("tcp", cfg.Listen); err != nil {
			return err
		}
	}
	log.Info("gateway listening", "address", options.Listener.Addr(), "version", cfg.Version, "apps", len(cfg.Apps), "routes", len(cfg.Routes))
	return serve(ctx, options.Listener, parts, cmp.Or(options.Grace, defaultGrace))
}

// publishKeys gives the parts their keys, and has each reload change the keys and their published set together.
func publishKeys(ctx context.Context, sealing *backends.Sealing, parts *pipeline.Parts) (stop func()) {
	publisher := keypub.New(ctx, keypub.Table{Records: parts.Store, Vault: parts.Config.Vault}, sealing.Published(parts.Config.Gateway), parts.Log)
	load := parts.Reload
	parts.Batcher, parts.KeySet = sealing.Batcher, publisher.Text
	parts.Reload = func(running *live.Gateway) (*live.Gateway, error) {
		next, err := load(running)
		if err != nil {
			return nil, err
		}
		return next, publisher.Change(ctx, func() (keypub.Keys, error) {
			err := sealing.Use(next.Signing)
			return sealing.Published(next.Gateway), err
		})
	}
	return retry.Background(ctx, publisher.Run)
}
