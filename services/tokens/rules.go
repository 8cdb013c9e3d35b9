package tokens

import (
	"slices"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// These decide what a token allows. They only compute.

// rights are a token's claims about whom it stands for, under the names that the gateway reads by default.
type rights struct {
	Subject  string   `json:"sub"`
	Actor    *actor   `json:"act,omitempty"`
	Expires  int64    `json:"exp"`
	Scope    string   `json:"scope,omitempty"`
	Accounts []string `json:"accounts,omitempty"`
	// DailyTotals, unless nil, lower those of the gateway's registry.
	DailyTotals map[string]money.Decimal `json:"daily_totals,omitzero"`

	Consent     string `json:"consent_id,omitempty"`
	ConsentEnds int64  `json:"consent_exp,omitempty"`

	Tenant           string   `json:"tenant,omitempty"`
	Channel          string   `json:"channel,omitempty"`
	UserType         string   `json:"user_type,omitempty"`
	Branch           string   `json:"branch,omitempty"`
	DataScope        string   `json:"data_scope,omitempty"`
	Customer         string   `json:"customer_id,omitempty"`
	AuthStrength     string   `json:"acr,omitempty"`
	ComplianceRating string   `json:"compliance_rating,omitempty"`
	Roles            []string `json:"roles,omitempty"`
	Systems          []string `json:"systems,omitempty"`
}

type actor struct {
	Subject string `json:"sub"`
}

// A wish is what a request asks for. An empty list asks for all that can be had.
type wish struct{ audiences, scopes, accounts []string }

// exchange gives a client no more than the user has, the user has consented to, and the client may have, and for no longer.
func exchange(user *oauth.Token, consent *Consent, client *config.TokenClient, w wish, s *config.Tokens) (rights, error) {
	if consent == nil || !consent.inForce() {
		return rights{}, oidc.ErrInvalidGrant().WithDescription("the user has given this client no consent, or it has ended")
	}
	r := rights{
		Subject: user.Subject, Actor: &actor{client.ID}, Consent: consent.ID, ConsentEnds: consent.Ends.Unix(), DailyTotals: user.DailyTotals,
		Tenant: user.Tenant, Channel: user.Channel, UserType: user.UserType, Branch: user.Branch, DataScope: user.DataScope, Customer: user.Customer,
		AuthStrength: user.AuthStrength, ComplianceRating: user.ComplianceRating, Roles: user.Roles, Systems: user.Systems,
	}
	scopes := common(user.Scopes, consent.Scopes, client.Scopes)
	if len(scopes) == 0 {
		return r, oidc.ErrInvalidScope().WithDescription("the user's token has none of the scopes that were consented to")
	}
	return r.narrow(w, s, scopes, common(user.Accounts, consent.Accounts), user.Expires, consent.Ends)
}

// credential gives an unattended agent no more than its grant.
func credential(client *config.TokenClient, w wish, s *config.Tokens) (rights, error) {
	grant := client.Service
	r := rights{Subject: client.ID, Tenant: grant.Tenant, Roles: grant.Roles, DailyTotals: grant.Amounts}
	return r.narrow(w, s, grant.Scopes, grant.Accounts, grant.NotAfter)
}

// narrow refuses a wish for more than there is. An end that is zero is none.
func (r rights) narrow(w wish, s *config.Tokens, scopes, accounts []string, ends ...time.Time) (rights, error) {
	now := time.Now()
	r.Expires = now.Add(s.Lifetime).Unix()
	for _, end := range ends {
		if !end.IsZero() {
			r.Expires = min(r.Expires, end.Unix())
		}
	}
	switch {
	case r.Expires <= now.Unix():
		return r, oidc.ErrInvalidGrant().WithDescription("the grant has ended")
	case !within(w.audiences, []string{s.Audience}):
		return r, oidc.ErrInvalidTarget().WithDescription("tokens are issued only for %s", s.Audience)
	case !within(w.scopes, scopes):
		return r, oidc.ErrInvalidScope().WithDescription("a scope is beyond what was granted")
	case !within(w.accounts, accounts):
		return r, oidc.ErrInvalidScope().WithDescription("an account is beyond what was granted")
	}
	r.Scope, r.Accounts = strings.Join(wished(w.scopes, scopes), " "), wished(w.accounts, accounts)
	return r, nil
}

func wished(some, all []string) []string {
	if len(some) == 0 {
		return all
	}
	return common(all, some)
}

// common keeps those of the first list that all the others have.
func common(first []string, others ...[]string) []string {
	first = slices.Clone(first)
	for _, other := range others {
		sorted := slices.Sorted(slices.Values(other))
		first = slices.DeleteFunc(first, func(name string) bool {
			_, found := slices.BinarySearch(sorted, name)
			return !found
		})
	}
	return first
}

func within(some, all []string) bool { return len(common(some, all)) == len(some) }
