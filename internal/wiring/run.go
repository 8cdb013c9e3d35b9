// Package wiring opens the drivers and the store that a config names, and runs a gateway on them.
package wiring

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/control"
	"github.com/qifeng-gateway/qifeng/internal/gateway"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// Options are those of package proxy, but Logger is required.
type Options struct {
	Listener   net.Listener // if the config's address is listened at already
	FirstStart bool
	Reloads    <-chan os.Signal
	Logger     *slog.Logger
}

// Run listens only once everything else is ready, and serves until ctx ends.
func Run(ctx context.Context, cfg *config.Gateway, o Options) (err error) {
	sealing, err := openSealing(cfg.Signing, o.Logger)
	if err != nil {
		return err
	}
	defer sealing.Close()
	store, err := OpenStore(cfg, o.FirstStart, o.Logger)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if cfg.Redis == nil {
		stopControl, err := control.Serve(cfg.StateDir, store)
		if err != nil {
			return err
		}
		defer stopControl()
	}
	if o.Listener == nil {
		if o.Listener, err = net.Listen("tcp", cfg.Listen); err != nil {
			return err
		}
	}
	o.Logger.Info("gateway listening", "address", o.Listener.Addr(), "version", cfg.Version, "apps", len(cfg.Apps), "routes", len(cfg.Routes))
	reload := func(running *config.Gateway) (*config.Gateway, error) {
		next, err := running.Reload()
		if err == nil {
			err = sealing.use(next.Signing)
		}
		return next, err
	}
	return gateway.Serve(ctx, o.Listener, gateway.Parts{Config: cfg, Batcher: sealing.Batcher, Store: store, Log: o.Logger, Reloads: o.Reloads, Reload: reload})
}

// OpenStore opens the store as a gateway does, which is to serve requests from it.
func OpenStore(cfg *config.Gateway, firstStart bool, log *slog.Logger) (ledger.Store, error) {
	window := cfg.Limits.ClockWindow.Duration
	if cfg.Redis == nil {
		return pebblestore.Open(cfg.StateDir, pebblestore.Options{Window: window, FirstStart: firstStart, Reserve: int64(cfg.Ledger.DiskReserve), Logger: log})
	}
	options := *cfg.Redis
	options.Window, options.FirstStart, options.Logger = window, firstStart, log
	return redisstore.Open(options)
}
