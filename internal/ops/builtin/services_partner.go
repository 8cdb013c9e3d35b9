//go:build partner

package builtin

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
)

// HasServices says that this build links them.
const HasServices = false

var errNoServices = errors.New("this is a partner's build, which has no services; use the gateway's")

type noHost struct{}

func (noHost) Prepare(*config.Gateway) (func(bool), error)        { return nil, nil }
func (noHost) Gauges() []live.Gauge                               { return nil }
func (noHost) ServeAssets(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }
func (noHost) Stop()                                              {}

func startServices(cfg *live.Gateway, all bool, _ *slog.Logger) (host, error) {
	if s := cfg.Services; all && (s.NeedDatabase() || s.Sample != nil) {
		return nil, errNoServices
	}
	return noHost{}, nil
}

func standIns(config.Services) map[string]http.Handler { return nil }

// TryDatabase cannot.
func TryDatabase(context.Context, *live.Gateway, *slog.Logger) (string, error) {
	return "", errNoServices
}

// TryTokenKeys cannot.
func TryTokenKeys(*config.Tokens, *slog.Logger) error { return errNoServices }

// TrySignIn cannot.
func TrySignIn(context.Context, config.Approval) error { return errNoServices }
