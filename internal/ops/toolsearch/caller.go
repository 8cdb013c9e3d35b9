package toolsearch

import (
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/finder"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

const userPrefix = "user:"

// impersonate begins the sight of the caller that "[APP/]SERVICE" or "[APP/]user:SUBJECT" names.
func impersonate(cfg *config.Gateway, as string, attributes []string) (*finder.Sight, error) {
	app, name, qualified := strings.Cut(as, "/")
	if !qualified || strings.HasPrefix(as, userPrefix) {
		app, name = "", as
	}
	subject, isUser := strings.CutPrefix(name, userPrefix)
	if !isUser {
		subject = identity.ServicePrefix + strings.TrimPrefix(name, identity.ServicePrefix)
	}
	fitting, known := map[string]*finder.Sight{}, map[string]bool{}
	for id, partner := range cfg.Partners {
		inApp := app == "" || app == id
		if isUser && inApp {
			tenant, _ := partner.Tenant("")
			user := identity.Caller{Principal: identity.Principal{Tenant: tenant, Subject: subject}, Kind: identity.User, Proof: "dpop", Channel: partner.Channel}
			fitting[id] = &finder.Sight{Caller: &user, Partner: partner}
		}
		for _, service := range partner.Services {
			if known[id+"/"+strings.TrimPrefix(service.Caller.Subject, identity.ServicePrefix)] = true; !isUser && inApp && service.Caller.Subject == subject {
				fitting[id] = &finder.Sight{Caller: new(service.Caller), Service: service, Partner: partner}
			}
		}
	}
	apps := slices.Sorted(maps.Keys(fitting))
	switch {
	case len(apps) == 0:
		return nil, console.Usagef("--as: %q is neither APP/user:SUBJECT nor one of the services, %q", as, slices.Sorted(maps.Keys(known)))
	case len(apps) > 1:
		return nil, console.Usagef("--as: several apps could have %q; name one, as in %s/%s", as, apps[0], name)
	}
	sight := fitting[apps[0]]
	sight.Caller.App = apps[0]
	return sight, give(sight.Caller, attributes)
}

// give sets attributes, each "NAME=VALUE", under the names that a policy knows them by. A list has commas.
func give(c *identity.Caller, attributes []string) error {
	texts := map[string]*string{
		"tenant": &c.Tenant, "channel": &c.Channel, "user_type": &c.UserType, "branch": &c.Branch, "data_scope": &c.DataScope, "customer": &c.Customer,
		"auth_strength": &c.AuthStrength, "compliance_rating": &c.ComplianceRating, "actor": &c.Actor, "proof": &c.Proof, "address": &c.Address,
	}
	lists := map[string]*[]string{"roles": &c.Roles, "scopes": &c.Scopes, "accounts": &c.Accounts, "systems": &c.Systems}
	c.Address = "127.0.0.1"
	for _, attribute := range attributes {
		switch name, value, whole := strings.Cut(attribute, "="); {
		case whole && texts[name] != nil:
			*texts[name] = value
		case whole && lists[name] != nil:
			*lists[name] = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '，' })
		default:
			names := slices.AppendSeq(slices.Collect(maps.Keys(texts)), maps.Keys(lists))
			return console.Usagef("--attribute: %q is not NAME=VALUE with one of the names %s", attribute, strings.Join(slices.Sorted(slices.Values(names)), ", "))
		}
	}
	return nil
}
