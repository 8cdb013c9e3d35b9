package main

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

var errNoStore = errors.New("there is no store")

// peekAtLedger lets read see the records. It neither locks nor writes the store, since a gateway may be starting.
func peekAtLedger(cfg *config.Gateway, log *slog.Logger, read func(ledger.Records) error) (err error) {
	var store interface {
		ledger.Records
		io.Closer
	}
	if cfg.Redis != nil {
		store, err = openAsGuest(cfg, false, log)
	} else if store, err = storerpc.Dial(cfg.StateDir); errors.Is(err, storerpc.ErrNoGateway) {
		if store, err = pebblestore.Peek(cfg.StateDir); errors.Is(err, fs.ErrNotExist) {
			return errNoStore
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(read(store), store.Close())
}
