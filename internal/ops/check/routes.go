package check

import (
	"context"
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/pins"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// tryUpstream only warns of a changed pin, as the gateway starts and serves the rest.
func tryUpstream(ctx context.Context, cfg *live.Gateway, route *call.Route) (string, error) {
	found, err := reach(ctx, route.Upstream, secure.Client{TLS: route.TLS, TLCP: route.TLCP})
	if err != nil || route.Class.Impact == call.Binding { // which is never called
		return found, err
	}
	client := codec.Connect(route, cfg.Voucher)
	defer client.Close()
	speaks, err := client.Discover(ctx)
	if err != nil {
		return "", excuseAbsence(ctx, cfg, route, err)
	}
	found = route.Upstream.Host + " speaks " + speaks
	if tools := cfg.Content[route.Path].Catalogue; tools.PinFile != "" {
		return found + ", and its tools are as pinned", compareTools(ctx, client, tools)
	}
	if rules, _ := a2a.RulesOf(route); rules.CardFile != "" {
		return found + ", and its cards are as pinned", compareCards(ctx, client, rules.CardFile, cfg)
	}
	return found, nil
}

// excuseAbsence only warns of a protocol that a server lacks, if that serves another in development, where init writes a route for each.
func excuseAbsence(ctx context.Context, cfg *live.Gateway, route *call.Route, err error) error {
	if unservable, ok := errors.AsType[*upstream.Unservable](err); !ok || !unservable.Absent || !cfg.Dev || route.Server.Name != "" {
		return err
	}
	for _, other := range cfg.Routes {
		if _, inDevices := keysOf(other.TLCP, cfg.RouteKeys); inDevices { // which only its own trial opens
			continue
		}
		client := codec.Connect(other, cfg.Voucher)
		defer client.Close()
		if other == route || client.Codec == nil || other.Upstream.Host != route.Upstream.Host {
			continue
		}
		if speaks, err := client.Discover(ctx); err == nil {
			return warnf("%s speaks %s for %s, and nothing on this route, which can be removed", route.Upstream.Host, speaks, other.Path)
		}
	}
	return err
}

func compareTools(ctx context.Context, client *upstream.Client, tools catalogue.Settings) error {
	pinned, err := catalogue.ReadPinsUnder(client.Route.Server.Prefix, tools.PinFileOf(client.Route))
	if err != nil {
		return err
	}
	findings, err := catalogue.Review(ctx, client, tools, pinned)
	if refused := slices.DeleteFunc(findings, pins.Usable); len(refused) > 0 {
		return warnf(`prompts, templates or tools that are not as pinned, and so are refused: %d; see "qifeng tools diff"`, len(refused))
	}
	return err
}

func compareCards(ctx context.Context, client *upstream.Client, file string, cfg *live.Gateway) error {
	pinned, err := cards.ReadFor(client.Route, file)
	if err != nil {
		return err
	}
	offered, err := cards.Fetch(ctx, client, cfg.Tenants())
	if err == nil && pins.CardsDiffer(pinned, offered) {
		return warnf(`its cards are not as pinned; see "qifeng card diff"`)
	}
	return err
}
