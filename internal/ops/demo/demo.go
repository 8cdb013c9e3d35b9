// Package demo is what "qifeng demo" shows. Each scene checks its own outcome.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/ops/partner"
	"github.com/qifeng-gateway/qifeng/proxy"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// Run plays the story in a temporary folder. With keep, all stays up until ctx ends.
func Run(ctx context.Context, keep bool, log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "qifeng-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if !keep {
		log = slog.Default()
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	servers, ctx := errgroup.WithContext(ctx)
	stage, err := start(ctx, servers, dir, log)
	if err == nil {
		err = stage.perform(ctx, keep)
	}
	stop()
	return errors.Join(err, servers.Wait())
}

// ServeBank runs only the sample bank, on a loopback port.
func ServeBank(ctx context.Context, port uint16, log *slog.Logger) error {
	address := fmt.Sprintf("127.0.0.1:%d", port)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Info("the sample bank is listening", "address", address)
	return daemon.ServeHTTP(ctx, listener, samplebank.Handler("http://"+address))
}

func (s *Stage) perform(ctx context.Context, keep bool) (err error) {
	defer func() {
		if s.payments != nil {
			err = errors.Join(err, s.payments.Stop())
		}
	}()
	limited, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	if err := s.Play(limited); err != nil || !keep {
		return err
	}
	s.suggest(ctx)
	<-ctx.Done()
	return nil
}

// start runs the sample bank, a gateway and an adapter, on the set-up that
// init writes and one more route, which encrypts.
func start(ctx context.Context, servers *errgroup.Group, dir string, log *slog.Logger) (*Stage, error) {
	listeners, err := listen(3)
	if err != nil {
		return nil, err
	}
	bank, gateway, local := listeners[0], listeners[1], listeners[2]
	bankURL := "http://" + bank.Addr().String()
	options := devsetup.Options{Upstream: bankURL, Listen: gateway.Addr().String(), AdapterListen: local.Addr().String()}
	if err := devsetup.Write(dir, options); err != nil {
		return nil, err
	}
	encryptedRoute := fmt.Sprintf("  - {path: /http/statement, kind: http, methods: [GET], upstream: %q, encrypt: true}\n", bankURL)
	if err := appendToFile(filepath.Join(dir, devsetup.GatewayFile), encryptedRoute); err != nil {
		return nil, err
	}

	settings, adapterErr := startAdapter(ctx, servers, filepath.Join(dir, devsetup.AdapterFile), local, log)
	guardedBank, bankErr := Bank(bank.Addr().String(), filepath.Join(dir, devsetup.ContextKeyFile))
	if err := errors.Join(adapterErr, bankErr); err != nil {
		return nil, err
	}
	stage := &Stage{Dir: dir, Bank: bankURL, Adapter: "http://" + options.AdapterListen, Partner: settings}
	servers.Go(func() error { return daemon.ServeHTTP(ctx, bank, guardedBank) })
	stopGateway := startGateway(ctx, servers, dir, gateway, log)
	stage.RestartGateway = func() error {
		stopGateway()
		listener, err := net.Listen("tcp", options.Listen)
		if err == nil {
			stopGateway = startGateway(ctx, servers, dir, listener, log)
		}
		return err
	}
	return stage, nil
}

// listen takes so many free ports on loopback.
func listen(count int) (listeners []net.Listener, _ error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, listener)
	}
	return listeners, nil
}

// startAdapter serves that of a config, and returns its settings.
func startAdapter(ctx context.Context, servers *errgroup.Group, file string, listener net.Listener, log *slog.Logger) (adapter.Config, error) {
	cfg, err := config.LoadAdapter(file)
	if err != nil {
		return adapter.Config{}, err
	}
	settings := partner.AdapterConfig(cfg, log)
	settings.Evidence = nil // the scenes make adapters that are never closed
	endpoint, err := adapter.New(settings)
	if err == nil {
		servers.Go(func() error { return daemon.ServeHTTP(ctx, listener, endpoint) })
	}
	return settings, err
}

func startGateway(ctx context.Context, servers *errgroup.Group, dir string, listener net.Listener, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	servers.Go(func() error {
		defer close(stopped)
		return proxy.Serve(ctx, filepath.Join(dir, devsetup.GatewayFile), proxy.Options{Listener: listener, Logger: log})
	})
	return func() {
		cancel()
		<-stopped
	}
}

func appendToFile(path, text string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, text...), 0o644)
}
