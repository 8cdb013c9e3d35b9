package pins

import (
	"context"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
)

// openUpstreams reads a config's routes, and opens the keys by which the gateway reaches them.
func openUpstreams(path string) (_ *config.Gateway, done func(), _ error) {
	cfg, err := config.LoadUpstreams(path)
	if err != nil {
		return nil, nil, err
	}
	returnKeys, err := backends.Borrow(slog.Default(), cfg.RouteKeys...)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	done = func() {
		stop()
		returnKeys()
	}
	if err := builtin.StandIn(ctx, cfg); err != nil {
		done()
		return nil, nil, err
	}
	return cfg, done, nil
}
