// Package toolsearch makes a search as some caller would, and shows an operator what that caller is never told.
package toolsearch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Search is one to explain.
type Search struct {
	Config, Route string
	As            string
	Attributes    []string
	Query         string
	Limit         int
	// Tools are explained even if they do not fit the query.
	Tools []string
	JSON  bool
}

// Run asks the upstream, the policy and the endpoints as a gateway would. It changes nothing, and needs no gateway to be running.
func (s Search) Run(ctx context.Context, log *slog.Logger) error {
	cfg, err := live.Load(s.Config)
	if err != nil {
		return err
	}
	sight, err := impersonate(cfg.Gateway, s.As, s.Attributes)
	if err != nil {
		return err
	} else if sight.Route, err = s.route(cfg); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err := builtin.StandIn(ctx, cfg.Gateway); err != nil {
		return err
	}
	var r *report
	explain := func(records ledger.Records) (err error) {
		r, err = s.explain(ctx, cfg, sight, &scratch{Records: records})
		return err
	}
	if err = backends.Peek(cfg, log, explain); err == nil && r == nil { // there is no ledger yet
		err = explain(nil)
	}
	switch {
	case errors.Is(err, search.ErrEmptyQuery), errors.Is(err, search.ErrLongQuery), errors.Is(err, search.ErrLimit):
		return console.Usage(err)
	case err != nil:
		return err
	case s.JSON:
		return console.JSONLine(r)
	}
	return r.print()
}

func (s Search) route(cfg *live.Gateway) (*call.Route, error) {
	paths := slices.Sorted(maps.Keys(cfg.Searches))
	if len(paths) == 0 {
		return nil, errors.New("no route has search; docs/operators/search.md shows how to add it")
	}
	for _, route := range cfg.Routes {
		if cfg.Searches[route.Path] != nil && (s.Route == route.Path || s.Route == "" && len(paths) == 1) {
			return route, nil
		}
	}
	return nil, console.Usagef("--route must be one of those with search: %s", strings.Join(paths, ", "))
}

func (s Search) explain(ctx context.Context, cfg *live.Gateway, sight *finder.Sight, records ledger.Records) (_ *report, err error) {
	content, client, f := cfg.Content[sight.Route.Path], codec.Connect(sight.Route, cfg.Voucher), finder.New()
	defer client.Close()
	defer f.Close()
	keeper := catalogue.NewKeeper(content.Catalogue, client, vault.Table[catalogue.Changes]{Records: records, Vault: cfg.Vault}, troubles())
	f.Follow(keeper, *content.Search)

	defer retry.Background(ctx, keeper.Run)()

	sight.Policy, sight.Searched = cfg.PDP, true
	if sight.Revoked, err = revocation.NewTable(records, cfg.Vault).Read(ctx); err != nil {
		return nil, fmt.Errorf("reading the revocations: %w", err)
	} else if sight.Catalogue, err = keeper.Current(ctx, catalogue.Tools); err != nil {
		return nil, err
	}
	return s.report(ctx, f, sight)
}

// troubles logs what keeps the upstream's tools from being found.
func troubles() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
