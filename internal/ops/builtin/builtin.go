// Package builtin runs what a gateway.yaml asks "qifeng serve" to run in its own process. The gateway knows those only by their addresses.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/daemon"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/proxy"
)

// A host runs the services. A partner's build has none.
type host interface {
	Prepare(*config.Gateway) (settle func(accepted bool), _ error)
	Gauges() []live.Gauge
	ServeAssets(http.ResponseWriter, *http.Request)
	Stop()
}

// Serve is proxy.Serve, with the sample bank and the services. Those stop after the gateway has. Without services, it only watches their database.
func Serve(ctx context.Context, path string, withServices bool, options proxy.Options) error {
	var services host
	var stops []func()
	defer func() {
		for _, stop := range stops {
			stop()
		}
	}()
	start := func(cfg *live.Gateway) (err error) {
		if address := cfg.SampleBank; address != "" {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return fmt.Errorf("%s: sample_bank: %w", path, err)
			}
			stops = append(stops, serve(listener, samplebank.WithCounter("http://"+address)))
		}
		if services, err = startServices(cfg, withServices, options.Logger); err == nil {
			stops = append(stops, services.Stop)
		}
		return err
	}
	rig := backends.RigOf(ctx, path)
	load := rig.Load
	var settle func(accepted bool)
	rig.Gauges = func() []live.Gauge { return services.Gauges() }
	rig.Assets = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { services.ServeAssets(w, r) })
	rig.Load = func(running *live.Gateway) (*live.Gateway, error) {
		cfg, err := load(running)
		if err != nil {
			return nil, err
		} else if running == nil {
			return cfg, start(cfg)
		}
		settle, err = services.Prepare(cfg.Gateway)
		return cfg, err
	}
	rig.Reloaded = func(accepted bool) {
		if settle != nil {
			settle(accepted)
		}
		settle = nil
	}
	return proxy.Serve(backends.WithRig(ctx, rig), path, options)
}

// StandIn points a config's routes to private copies of the sample bank and of the services' cards and lists of tools, which last while ctx does.
// So a command works whether or not a gateway runs.
func StandIn(ctx context.Context, cfg *config.Gateway) error {
	err := standIn(ctx, cfg, cfg.SampleBank, func(address string) http.Handler { return samplebank.WithCounter("http://" + address) })
	for host, handler := range standIns(cfg.Services) {
		err = errors.Join(err, standIn(ctx, cfg, host, func(string) http.Handler { return handler }))
	}
	return err
}

func standIn(ctx context.Context, cfg *config.Gateway, host string, handler func(address string) http.Handler) error {
	if host == "" {
		return nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	for _, route := range cfg.Routes {
		if route.Upstream.Host == host {
			route.Upstream.Scheme, route.Upstream.Host, route.TLS = "http", listener.Addr().String(), nil
		}
	}
	context.AfterFunc(ctx, serve(listener, handler(listener.Addr().String())))
	return nil
}

func serve(listener net.Listener, handler http.Handler) (stop func()) {
	return retry.Background(context.Background(), func(ctx context.Context) {
		_ = daemon.ServeHTTP(ctx, listener, handler) // its callers report a failure
	})
}
