// Package builtin runs the upstreams that a gateway.yaml asks "qifeng serve" to run in its own process. The gateway knows them only by their addresses.
package builtin

import (
	"context"
	"fmt"
	"net"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
)

// Start serves those of a config until stop is called. It leaves a config's mistakes for the gateway to report.
func Start(path string) (stop func(), _ error) {
	address := config.SampleBankOf(path)
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: sample_bank: %w", path, err)
	}
	return serve(listener, address), nil
}

// StandIn points a config's routes to private copies of them, which last while ctx does. So a command works whether or not a gateway runs.
func StandIn(ctx context.Context, cfg *config.Gateway) error {
	if cfg.SampleBank == "" {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	for _, route := range cfg.Routes {
		if route.Upstream.Host == cfg.SampleBank {
			route.Upstream.Host = listener.Addr().String()
		}
	}
	context.AfterFunc(ctx, serve(listener, listener.Addr().String()))
	return nil
}

func serve(listener net.Listener, address string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = daemon.ServeHTTP(ctx, listener, samplebank.WithCounter("http://"+address)) // its callers report a failure
	}()
	return func() {
		cancel()
		<-stopped
	}
}
