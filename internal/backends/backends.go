// Package backends opens the drivers and the store that a config names.
package backends

import (
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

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
