package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/control"
	"github.com/qifeng-gateway/qifeng/internal/selftest"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
	"github.com/qifeng-gateway/qifeng/proxy"
)

type serveCommand struct {
	Config     string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
	FirstStart bool   `help:"Vouch that no gateway has ever accepted a request for this authority. Without this, an empty store counts as lost, and requests are refused for one clock window."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *serveCommand) Run(ctx context.Context) error {
	boundGarbage()
	log := c.Log.logger()
	if err := selftest.Run(); err != nil {
		return err
	}
	cfg, err := config.LoadGateway(c.Config)
	if err != nil {
		return err
	}
	return c.serve(ctx, cfg, func() (net.Listener, error) { return net.Listen("tcp", cfg.Listen) }, log)
}

// serve listens only once everything else is ready.
func (c *serveCommand) serve(ctx context.Context, cfg *config.Gateway, listen func() (net.Listener, error), log *slog.Logger) (err error) {
	hangups := make(chan os.Signal, 1) // first, or an early one would end the process
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	sealing, err := openSealing(cfg.Signing, log)
	if err != nil {
		return err
	}
	defer sealing.Close()
	store, err := c.openStore(cfg, log)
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
	listener, err := listen()
	if err != nil {
		return err
	}
	log.Info("gateway listening", "address", listener.Addr(), "version", cfg.Version, "apps", len(cfg.Apps), "routes", len(cfg.Routes))
	reload := func(running *config.Gateway) (*config.Gateway, error) {
		next, err := running.Reload()
		if err == nil {
			err = sealing.use(next.Signing)
		}
		return next, err
	}
	return proxy.Serve(ctx, listener, proxy.Parts{Config: cfg, Batcher: sealing.Batcher, Store: store, Log: log, Reloads: hangups, Reload: reload})
}

func (c *serveCommand) openStore(cfg *config.Gateway, log *slog.Logger) (ledger.Store, error) {
	window := cfg.Limits.ClockWindow.Duration
	if cfg.Redis == nil {
		return pebblestore.Open(cfg.StateDir, pebblestore.Options{Window: window, FirstStart: c.FirstStart, Reserve: int64(cfg.Ledger.DiskReserve), Logger: log})
	}
	options := *cfg.Redis
	options.Window, options.FirstStart, options.Logger = window, c.FirstStart, log
	return redisstore.Open(options)
}
