package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/backends"
	"github.com/qifeng-gateway/qifeng/internal/backends/selftest"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

type adapterCommand struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The adapter.yaml."`

	Log logFlags `embed:"" prefix:"log-"`
}

func (c *adapterCommand) Run(ctx context.Context) (err error) {
	log := c.Log.logger()
	if err := selftest.Run(); err != nil {
		return err
	}
	cfg, err := config.LoadAdapter(c.Config)
	if err != nil {
		return err
	}
	settings, closeSettings, err := openAdapterConfig(cfg, log)
	if err != nil {
		return err
	}
	defer closeSettings()
	partner, err := adapter.New(settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, partner.Close()) }()
	var handler http.Handler = partner
	if len(cfg.Callers) > 0 {
		handler = cfg.Callers.Identify(handler)
	}
	listener, err := listenLocally(cfg)
	if err != nil {
		return err
	}
	log.Info("adapter listening", "address", listener.Addr(), "gateway", cfg.Gateway, "app", cfg.AppID)
	return serveHTTP(ctx, listener, handler)
}

// openAdapterConfig is adapterConfig with its signing device open.
func openAdapterConfig(cfg *config.Adapter, log *slog.Logger) (_ adapter.Config, closeDevice func(), _ error) {
	settings := adapterConfig(cfg, log)
	if settings.Signer != nil {
		return settings, func() {}, nil
	}
	backends.WarnIfSimulated(cfg.SigningKey, log)
	signer, err := backends.OpenSigner(cfg.SigningKey, hsmpool.PoolOptions{Logger: log})
	if err != nil {
		return settings, nil, err
	}
	settings.Signer = hsmpool.AsCryptoSigner(signer)
	return settings, signer.Close, nil
}

func listenLocally(cfg *config.Adapter) (net.Listener, error) {
	if cfg.Socket != "" {
		return cfg.Callers.Listen(cfg.Socket)
	}
	return net.Listen("tcp", cfg.Listen)
}

func adapterConfig(cfg *config.Adapter, log *slog.Logger) adapter.Config {
	c := adapter.Config{
		Gateway:           cfg.Gateway,
		AppID:             cfg.AppID,
		Signer:            cfg.SigningKey.Software,
		BankKeys:          cfg.BankKeys,
		Decrypter:         cfg.Decrypter,
		RequireEncryption: cfg.RequireEncryption,
		SignHeaders:       cfg.SignHeaders,
		OAuth:             (*adapter.OAuth)(cfg.OAuth),
		Evidence:          (*adapter.Evidence)(cfg.Evidence),
		TLS:               cfg.TLS,
		Tunnel:            cfg.Tunnel,
		MaxRequestBody:    int(cfg.Limits.RequestBody),
		MaxSilence:        cfg.Limits.Silence.Duration,
		ResumeFor:         cfg.Limits.Resume.Duration,
		HoldArtifacts:     cfg.HoldArtifacts,
		IgnoreMessageIDs:  cfg.IgnoreMessageIDs,
		MaxHeld:           int(cfg.Limits.Held),
		Logger:            log,
	}
	for _, route := range cfg.Routes {
		c.Routes = append(c.Routes, adapter.Route{Path: route.Path, Kind: adapter.Kind(route.Kind), RootCard: route.RootCard})
	}
	return c
}

// serveHTTP serves until ctx ends. Calls then get a moment to finish, and
// streams are cut, so that none looks complete.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ConnContext: callers.NotePeer, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
