package cards

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// MaxSize is the most bytes in a card.
const MaxSize = 1 << 20

const patience = 30 * time.Second

// Fetch returns the cards that an upstream offers now. On a route with tenants, each may have an extended card of its own.
func Fetch(ctx context.Context, client *upstream.Client, tenants []string) (Pins, error) {
	route, offered, extended := client.Route, Pins{}, false
	add := func(path, target, tenant string) error {
		card, err := fetch(ctx, client, target, tenant)
		if err != nil {
			return fmt.Errorf("%s%s: %w", route.Upstream.Host, target, err)
		} else if card != nil {
			offered[path], extended = card, extended || card.Extended()
		}
		return nil
	}
	err := add(publicPath(route.Path), publicPath(route.Upstream.EscapedPath()), "")
	if err == nil && route.RootCard {
		err = add(call.CardPath, call.CardPath, "")
	}
	if err == nil && len(offered) == 0 {
		err = fmt.Errorf("%s has no agent card at %s; if it has one at the root, set root_card", route.Upstream.Host, publicPath(route.Upstream.EscapedPath()))
	}
	if rules, _ := a2a.RulesOf(route); !rules.Tenants {
		tenants = nil
	}
	for _, tenant := range slices.Compact(slices.Sorted(slices.Values(append([]string{""}, tenants...)))) {
		if err == nil && extended && (tenant == "" || a2a.ValidTenant(tenant)) {
			err = add(ExtendedPath(route.Path, tenant), ExtendedPath(route.Upstream.EscapedPath(), tenant), tenant)
		}
	}
	return offered, err
}

// fetch returns no card if the upstream says that it has none for us.
func fetch(ctx context.Context, client *upstream.Client, target, tenant string) (a2a.Card, error) {
	response, err := client.Do(ctx, &upstream.Request{
		Method: http.MethodGet, Target: target, Header: map[string]string{a2a.VersionHeader: a2a.Version, "accept": "application/json"},
		Caller: &identity.Caller{Principal: identity.Principal{Tenant: tenant}},
	}, time.Now().Add(patience))
	if err != nil {
		return nil, err
	}
	defer response.Close()
	body, err := response.ReadAll(MaxSize)
	switch status := response.Status; {
	case err != nil:
		return nil, err
	case status/100 == 4 && status != http.StatusTooManyRequests:
		return nil, nil
	case status != http.StatusOK:
		return nil, errors.New(a2a.DescribeError(status, body))
	}
	return a2a.ReadCard(body)
}
