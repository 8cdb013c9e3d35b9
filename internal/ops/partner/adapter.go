// Package partner is what a partner runs: the adapter, one signed call, and the explanation of a refused one.
package partner

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/live/selftest"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// ServeAdapter runs the local endpoint of an adapter.yaml until ctx ends.
func ServeAdapter(ctx context.Context, configPath string, log *slog.Logger) (err error) {
	if err := selftest.Run(); err != nil {
		return err
	}
	cfg, err := config.LoadAdapter(configPath)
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
	return daemon.ServeHTTP(ctx, listener, handler)
}

// openAdapterConfig is AdapterConfig with its signing device open.
func openAdapterConfig(cfg *config.Adapter, log *slog.Logger) (_ adapter.Config, closeDevice func(), _ error) {
	settings := AdapterConfig(cfg, log)
	if settings.Signer != nil {
		return settings, func() {}, nil
	}
	backends.WarnIfSimulated(cfg.SigningKey, log)
	signer, err := backends.OpenSigner(cfg.SigningKey, nil, hsmpool.PoolOptions{Logger: log})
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

// AdapterConfig has a Signer only if the key is in software.
func AdapterConfig(cfg *config.Adapter, log *slog.Logger) adapter.Config {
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
