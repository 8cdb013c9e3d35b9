package services

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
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
	at := func(name string, handler http.Handler, public bool, of func(config.Services) config.Listener) []*listener {
		return []*listener{{name: name, handler: handler, public: public, of: of}}
	}
	switch name {
	case "dispatch":
		d := h.dispatcher
		return service{name, at(name, d, false, func(s config.Services) config.Listener { return s.Dispatch.Listener }), d.Configure, d.Run, d.Close}, nil
	case "tokens":
		issuer := tokens.New(records, h.log)
		configure := func(cfg *config.Gateway) (apply, abandon func(), _ error) {
			return issuer.Configure(cfg.Services.Tokens)
		}
		return service{name, at(name, issuer, true, func(s config.Services) config.Listener { return s.Tokens.Listener }), configure, issuer.Run, issuer.Close}, nil
	case "assets":
		r := h.assets
		return service{name, at(name, r, false, func(s config.Services) config.Listener { return s.Assets.Listener }), r.Configure, r.Run, r.Close}, nil
	case "payments":
		p := h.payments
		page := at(name+".approval", p.Page(), true, func(s config.Services) config.Listener { return s.Payments.Approval.Listener })
		return service{name, append(page, at(name, p, false, func(s config.Services) config.Listener { return s.Payments.Listener })...), p.Configure, p.Run, p.Close}, nil
	}
	bank, err := sample.Open(cfg, h.log)
	if err != nil {
		return service{}, err
	}
	return service{name, at(name, bank, false, func(s config.Services) config.Listener { return s.Sample.Listener }), bank.Configure, nil, bank.Close}, nil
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

// reentrant lends the ledger that it is lending already, since an embedded one can be opened only once. It is for one goroutine.
func reentrant(lend lender) lender {
	var lent *ledgerops.Ledger
	return func(use func(*ledgerops.Ledger) error) error {
		if lent != nil {
			return use(lent)
		}
		return lend(func(l *ledgerops.Ledger) error {
			defer func() { lent = nil }()
			lent = l
			return use(l)
		})
	}
}
