// Package services runs the upstreams and the issuer that come with Qifeng, on the database that they share.
// The gateway knows them only by their addresses. docs/operators/services.md is the guide.
//
// Only services/dispatch/worker and services/payments/core are for other programs to import.
package services

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/dispatch"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/payments"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

// A service is one that a Host runs.
type service struct {
	name      string
	listeners []*listener
	// configure readies a config. One of apply and abandon must follow.
	configure func(*config.Gateway) (apply, abandon func(), _ error)
	// run, if set, works until its context ends. It starts once the database is ready.
	run   func(context.Context) error
	close func()
}

// A Host runs some of a config's services. With none to run, it still watches their database.
type Host struct {
	log        *slog.Logger
	db         *database.DB         // nil if nothing needs one
	dispatcher *dispatch.Dispatcher // likewise
	payments   *payments.Service
	assets     *assets.Registry
	services   []service

	settings atomic.Pointer[config.Services]
	down     atomic.Bool
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Names returns the services that a config has.
func Names(cfg *config.Gateway) (names []string) {
	s := cfg.Services
	for name, configured := range map[string]bool{"dispatch": s.Dispatch != nil, "tokens": s.Tokens != nil, "payments": s.Payments != nil, "assets": s.Assets != nil, "sample": s.Sample != nil} {
		if configured {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// Start listens at once. If the database is down, the services refuse their calls until it is up.
func Start(cfg *live.Gateway, names []string, log *slog.Logger) (_ *Host, err error) {
	h := &Host{log: log}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	defer func() {
		if err != nil {
			h.Stop()
		}
	}()
	var records tokens.Records
	if cfg.Services.NeedDatabase() && !slices.Equal(names, []string{"sample"}) {
		if h.db, err = database.Open(cfg.Services.Database, cfg.Vault, log); err != nil {
			return nil, err
		}
		records = tokens.Records{DB: h.db, Ledger: ledgerOfGateways(cfg, log)}
		if cfg.Services.Dispatch != nil {
			h.dispatcher = dispatch.New(h.db, log)
			h.dispatcher.Withdrawn = withdrawnIn(cfg.Gateway, records)
		}
		if cfg.Services.Payments != nil {
			h.payments = payments.New(payments.Records(records), log)
			h.payments.Withdrawn = withdrawnIn(cfg.Gateway, records)
		}
		if cfg.Services.Assets != nil {
			h.assets = assets.New(h.db, records.Ledger, log)
		}
		if h.assets != nil && !slices.Contains(names, "assets") { // for the status page
			h.services = append(h.services, service{name: "assets", configure: h.assets.Configure, close: h.assets.Close})
		}
	}
	for _, name := range names {
		s, err := h.assemble(name, cfg.Gateway, records)
		if err != nil {
			return nil, err
		}
		h.services = append(h.services, s)
	}
	if err := h.Reload(cfg.Gateway); err != nil {
		return nil, err
	} else if err := h.startDatabase(ctx, cfg.Services.Database); err != nil {
		return nil, err
	}
	for _, s := range h.services {
		for _, l := range s.listeners {
			if err := l.listen(log, h.healthy); err != nil {
				return nil, err
			}
		}
	}
	return h, nil
}

// withdrawnIn returns nil unless the consents are those of our own token service.
func withdrawnIn(cfg *config.Gateway, records tokens.Records) func(context.Context, string) (bool, error) {
	if cfg.Services.Tokens == nil {
		return nil
	}
	return records.Withdrawn
}

// Prepare readies a config for all the services, or for none. Settle must follow, to put it in force or to drop it.
func (h *Host) Prepare(cfg *config.Gateway) (settle func(accepted bool), _ error) {
	var applies, abandons []func()
	settle = func(accepted bool) {
		steps := abandons
		if accepted {
			steps = applies
		}
		for _, do := range steps {
			do()
		}
	}
	for _, s := range h.services {
		apply, abandon, err := s.configure(cfg)
		if err != nil {
			settle(false)
			return nil, err
		}
		applies, abandons = append(applies, apply), append(abandons, abandon)
		for _, l := range s.listeners {
			applies = append(applies, func() { l.secure(cfg) })
		}
	}
	applies = append(applies, func() { h.settings.Store(&cfg.Services) })
	return settle, nil
}

// Reload puts a config in force at once.
func (h *Host) Reload(cfg *config.Gateway) error {
	settle, err := h.Prepare(cfg)
	if err == nil {
		settle(true)
	}
	return err
}

// startDatabase fails only where waiting would not help.
func (h *Host) startDatabase(ctx context.Context, settings config.Database) error {
	if h.db == nil {
		return nil
	}
	_, err := h.db.Probe(ctx)
	if err == nil {
		_, err = h.db.Migrate(ctx)
	}
	if err != nil && (settings.URL == "" || errors.Is(err, database.ErrUnfit)) {
		return fmt.Errorf("services.database: %w", err)
	}
	h.note(err)
	h.running.Go(func() {
		for err != nil {
			if !retry.Sleep(ctx, time.Second) {
				return
			}
			_, err = h.db.Migrate(ctx)
			h.note(err)
		}
		h.work(ctx)
	})
	return nil
}

func (h *Host) work(ctx context.Context) {
	for _, s := range h.services {
		if s.run != nil {
			h.running.Go(func() {
				if err := s.run(ctx); err != nil {
					h.log.Error("a service cannot work", "service", s.name, "error", err, "alert", true)
				}
			})
		}
	}
	h.running.Go(func() { retry.Every(ctx, 20*time.Second, func() { _ = h.db.Forget(ctx) }) }) // the next round does what is left
	retry.Every(ctx, 2*time.Second, func() {
		_, err := h.db.Probe(ctx)
		if err == nil && h.dispatcher != nil {
			err = h.dispatcher.Count(ctx)
		}
		if err == nil && h.payments != nil {
			err = h.payments.Count(ctx, h.settings.Load().Payments.Core.Patience)
		}
		if err == nil && h.assets != nil {
			err = h.assets.Count(ctx)
		}
		if ctx.Err() == nil {
			h.note(err)
		}
	})
}

// note logs the start and the end of an outage.
func (h *Host) note(err error) {
	if wasDown := h.down.Swap(err != nil); err != nil && !wasDown {
		h.log.Error("the services' database is down, so their calls get 503", "error", err, "alert", true)
	} else if err == nil && wasDown {
		h.log.Info("the services' database is up")
	}
}

func (h *Host) healthy() bool { return !h.down.Load() }

// Gauges are for the gateway's status page and metrics.
func (h *Host) Gauges() (gauges []live.Gauge) {
	if h.db != nil {
		down := live.Gauge{Name: "qifeng_database_down", Help: "1 if the services' database does not answer.", Urgent: h.down.Load()}
		if down.Urgent {
			down.Value = 1
		}
		gauges = append(gauges, down)
	}
	if h.dispatcher != nil {
		gauges = append(gauges, h.dispatcher.Gauges()...)
	}
	if h.payments != nil {
		gauges = append(gauges, h.payments.Gauges()...)
	}
	if h.assets != nil {
		gauges = append(gauges, h.assets.Gauges()...)
	}
	return gauges
}

// ServeAssets is the status page's view of them.
func (h *Host) ServeAssets(w http.ResponseWriter, r *http.Request) {
	if h.assets == nil {
		http.NotFound(w, r)
		return
	}
	h.assets.ServeView(w, r)
}

// Stop gives the steps under way a few seconds to end. The rest are sent again, by whichever process has the database next.
func (h *Host) Stop() {
	h.stop()
	h.running.Wait()
	for _, s := range h.services {
		for _, l := range s.listeners {
			l.shutDown()
		}
		s.close()
	}
	if h.db != nil {
		_ = h.db.Close() // all that counts is committed
	}
}
