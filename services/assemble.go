package services

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/services/internal/sample"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

func (h *Host) assemble(name string, cfg *config.Gateway, records tokens.Records) (service, error) {
	if !slices.Contains(Names(cfg), name) {
		return service{}, fmt.Errorf("%s has no services.%s", cfg.Path(), name)
	}
	switch name {
	case "dispatch":
		return service{
			listener: &listener{name: name, handler: h.dispatcher, of: func(s config.Services) config.Listener { return s.Dispatch.Listener }}, run: h.dispatcher.Run,
			configure: func(cfg *config.Gateway) (apply, abandon func(), err error) {
				apply, err = h.dispatcher.Configure(cfg)
				return apply, func() {}, err
			},
		}, nil
	case "tokens":
		issuer := tokens.New(records, h.log)
		return service{
			listener: &listener{name: name, handler: issuer, public: true, of: func(s config.Services) config.Listener { return s.Tokens.Listener }}, run: issuer.Run, close: issuer.Close,
			configure: func(cfg *config.Gateway) (apply, abandon func(), _ error) {
				return issuer.Configure(cfg.Services.Tokens)
			},
		}, nil
	}
	bank, err := sample.Open(cfg, h.log)
	return service{
		listener: &listener{name: name, handler: bank, of: func(s config.Services) config.Listener { return s.Sample.Listener }}, close: bank.Close,
		configure: func(*config.Gateway) (apply, abandon func(), _ error) { return func() {}, func() {}, nil },
	}, err
}

type lender = func(use func(*ledgerops.Ledger) error) error

// ledgerOfGateways never opens an embedded store itself, as its lock would keep the gateway from starting.
func ledgerOfGateways(cfg *live.Gateway, log *slog.Logger) lender {
	if cfg.Redis != nil {
		return ledgerOfCommand(cfg, log)
	}
	return lend(cfg, func() (backends.GuestStore, error) { return storerpc.Dial(cfg.StateDir) })
}

func ledgerOfCommand(cfg *live.Gateway, log *slog.Logger) lender {
	return lend(cfg, func() (backends.GuestStore, error) { return backends.OpenAsGuest(cfg, false, log) })
}

func lend(cfg *live.Gateway, open func() (backends.GuestStore, error)) lender {
	return func(use func(*ledgerops.Ledger) error) error {
		store, err := open()
		if err != nil {
			return err
		}
		return errors.Join(use(&ledgerops.Ledger{Store: store, Vault: cfg.Vault}), store.Close())
	}
}
