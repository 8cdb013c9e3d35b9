package pins

import (
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

// openUpstreams reads a config's routes, and opens the keys by which the gateway reaches them.
func openUpstreams(path string) (_ *config.Gateway, closeKeys func(), _ error) {
	cfg, err := config.LoadUpstreams(path)
	if err != nil {
		return nil, nil, err
	}
	closeKeys, err = backends.Borrow(slog.Default(), cfg.RouteKeys...)
	return cfg, closeKeys, err
}
