// Package backends opens the drivers and the store that a config names.
package backends

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// OpenStore opens the store as a gateway does, which is to serve requests from it.
func OpenStore(cfg *live.Gateway, firstStart bool, log *slog.Logger) (ledger.Store, error) {
	window := cfg.Limits.ClockWindow.Duration
	if cfg.Redis == nil {
		return pebblestore.Open(cfg.StateDir, pebblestore.Options{Window: window, FirstStart: firstStart, Reserve: int64(cfg.Ledger.DiskReserve), Logger: log})
	}
	options := *cfg.Redis
	options.Window, options.FirstStart, options.Logger = window, firstStart, log
	return redisstore.Open(options)
}

// A GuestStore is the store as a command uses it, also beside a running gateway.
type GuestStore interface {
	ledgerops.Store
	io.Closer
}

// OpenAsGuest gives no clock window, which leaves the nonces to the gateways.
func OpenAsGuest(cfg *live.Gateway, create bool, log *slog.Logger) (GuestStore, error) {
	if cfg.Redis != nil {
		options := *cfg.Redis
		options.Logger = log
		return redisstore.Open(options)
	}
	if gateway, err := storerpc.Dial(cfg.StateDir); !errors.Is(err, storerpc.ErrNoGateway) {
		return gateway, err
	}
	if !create {
		if found, err := pebble.Peek(cfg.StateDir, vfs.Default); err != nil {
			return nil, fmt.Errorf("there is no store in %s: %w", cfg.StateDir, err)
		} else if !found.Exists {
			return nil, fmt.Errorf("there is no store in %s", cfg.StateDir)
		}
	}
	return pebblestore.Open(cfg.StateDir, pebblestore.Options{Reserve: int64(cfg.Ledger.DiskReserve), Logger: log})
}

// Peek lets read see the records, if there is a store.
// It neither locks nor writes the store, since a gateway may be starting.
func Peek(cfg *live.Gateway, log *slog.Logger, read func(ledger.Records) error) (err error) {
	var store interface {
		ledger.Records
		io.Closer
	}
	if cfg.Redis != nil {
		store, err = OpenAsGuest(cfg, false, log)
	} else if store, err = storerpc.Dial(cfg.StateDir); errors.Is(err, storerpc.ErrNoGateway) {
		if store, err = pebblestore.Peek(cfg.StateDir); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(read(store), store.Close())
}
