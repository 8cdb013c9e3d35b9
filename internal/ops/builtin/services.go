//go:build !partner

package builtin

import (
	"context"
	"log/slog"
	"net/http"
	"os"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/selftest"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/services"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/dispatch"
	"github.com/qifeng-gateway/qifeng/services/payments"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

// HasServices says that this build links them.
const HasServices = true

func startServices(cfg *live.Gateway, all bool, log *slog.Logger) (host, error) {
	var names []string
	if all {
		names = services.Names(cfg.Gateway)
	}
	return start(cfg, names, log)
}

func start(cfg *live.Gateway, names []string, log *slog.Logger) (*services.Host, error) {
	if len(names) > 0 {
		slog.SetDefault(slog.New(slog.DiscardHandler)) // the OAuth library logs each stranger's bad request there
	}
	return services.Start(cfg, names, log)
}

// ServeAlone runs one service until ctx ends. Each of the reloads has the config read again.
func ServeAlone(ctx context.Context, path, name string, reloads <-chan os.Signal, log *slog.Logger) error {
	if err := selftest.Run(); err != nil {
		return err
	}
	cfg, err := live.Load(path)
	if err != nil {
		return err
	}
	running, err := start(cfg, []string{name}, log)
	if err != nil {
		return err
	}
	defer running.Stop()
	for retry.Await(ctx, reloads) {
		next, err := cfg.Reload()
		if err == nil {
			err = running.Reload(next.Gateway)
		}
		if err != nil {
			log.Error("config refused; the last good one stays in force", "error", err)
			continue
		}
		cfg = next
		cfg.UseLedgerKeys()
		log.Info("config reloaded", "version", cfg.Version)
	}
	return nil
}

// standIns are by host.
func standIns(s config.Services) map[string]http.Handler {
	handlers := map[string]http.Handler{}
	if s.Dispatch != nil {
		handlers[s.Dispatch.Base.Host] = dispatch.StandIn(s.Dispatch)
	}
	if s.Payments != nil {
		handlers[s.Payments.Base.Host] = payments.StandIn()
	}
	if s.Assets != nil {
		handlers[s.Assets.Base.Host] = assets.StandIn()
	}
	return handlers
}

// These are for "qifeng check".
var (
	TryDatabase  = services.TryDatabase
	TryTokenKeys = tokens.TryKeys
	TrySignIn    = payments.TryProvider
)
