package access

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// MetadataPath is where RFC 9728 puts a resource's metadata. Its own path follows.
const MetadataPath = "/.well-known/oauth-protected-resource"

// An Identifier tells who is calling.
type Identifier struct {
	Partners Partners
	Nonces   ledger.Nonces
	Mint     oauth.Mint
	// Scheme is that by which partners address the gateway.
	Scheme string
}

// Credentials are what a caller showed.
type Credentials struct {
	Caller identity.Caller
	// Service is nil for a caller with a token.
	Service *settings.Service

	issuer    string
	token     *oauth.Token
	clientIDs []string // the token is of one of these
}

// Identify requires a token or a grant. A token that fails never falls back to a grant.
func (i *Identifier) Identify(ctx context.Context, c *call.Call, peer peer.Peer) (*Credentials, *call.Fault) {
	partner := i.Partners[c.AppID]
	if partner == nil {
		return nil, i.Challenge(c, nil)
	}
	if partner.RequireTLCP && !peer.OverTLCP {
		return nil, call.Faultf(http.StatusForbidden, "tlcp_required", "this app must connect by TLCP")
	}
	if len(partner.Certificates) > 0 && !partner.Certificates.Match(peer.Thumbprint, peer.Subject) {
		return nil, call.Faultf(http.StatusForbidden, "wrong_certificate", "this app must connect with a client certificate of its own")
	}

	var shown *Credentials
	var fault *call.Fault
	if _, hasToken := c.Header["authorization"]; hasToken {
		shown, fault = i.user(ctx, c, partner, peer)
	} else if service := partner.Services[c.KeyID]; service == nil {
		fault = i.Challenge(c, nil)
	} else if shown = (&Credentials{Caller: service.Caller, Service: service}); !service.NotAfter.IsZero() && service.NotAfter.Before(time.Now()) {
		fault = call.Faultf(http.StatusForbidden, "grant_expired", "this key's service principal has expired")
	} else {
		shown.Caller.ExpireBy(service.NotAfter)
	}
	if fault != nil {
		return nil, fault
	}

	caller := &shown.Caller
	caller.App, caller.Key, caller.Certificate = c.AppID, c.KeyID.String(), peer.Thumbprint
	if peer.Address.IsValid() {
		caller.Address = peer.Address.String()
	}
	caller.ExpireBy(peer.NotAfter)
	caller.ExpireBy(c.App.SigningKeyEnd(c.KeyID))
	return shown, nil
}

func (i *Identifier) user(ctx context.Context, c *call.Call, partner *Partner, peer peer.Peer) (*Credentials, *call.Fault) {
	if partner.Issuer == nil {
		return nil, i.invalid(c, "this app has no token issuer, so no token can be verified")
	} else if strings.Contains(c.Header["authorization"], identity.APIKeyPrefix) { // which introspection would pass to the issuer
		return nil, i.invalid(c, "an API key is no token: send it as Authorization: Bearer, and without a signature")
	}
	path, _, _ := strings.Cut(c.Target, "?")
	token, err := partner.Issuer.Verify(ctx, oauth.Request{
		App: c.AppID, ClientIDs: partner.ClientIDs, Authorization: c.Header["authorization"], DPoP: c.Header["dpop"],
		Method: c.Method, URL: i.Scheme + "://" + c.Authority + path, Certificate: peer.Certificate, Unsigned: c.Caller.Unsigned, Mint: i.Mint,
	}, i.Nonces)
	if refusal, ok := errors.AsType[*oauth.Error](err); ok {
		return nil, i.Challenge(c, refusal)
	} else if err != nil {
		return nil, call.Unavailable("the token's issuer or the ledger", err)
	}

	tenant, known := partner.Tenant(token.Tenant)
	switch {
	case !known:
		return nil, i.invalid(c, "the token is not for a tenant of this app")
	case strings.HasPrefix(token.Subject, identity.ServicePrefix):
		return nil, i.invalid(c, "the token's subject has the form of a service principal's")
	case slices.Contains(token.Accounts, AllAccounts):
		return nil, i.invalid(c, "a token must name its accounts one by one")
	}
	return &Credentials{issuer: partner.Issuer.URL(), token: token, clientIDs: partner.ClientIDs, Caller: identity.Caller{
		Principal: identity.Principal{Tenant: tenant, Subject: token.Subject}, Kind: identity.User, Actor: token.Actor,
		Channel: cmp.Or(partner.Channel, token.Channel), UserType: token.UserType, Branch: token.Branch, DataScope: token.DataScope,
		Customer: token.Customer, AuthStrength: token.AuthStrength, Roles: token.Roles, Scopes: token.Scopes, Accounts: token.Accounts,
		Systems: token.Systems, ComplianceRating: token.ComplianceRating, DailyTotals: token.DailyTotals, Consent: token.Consent,
		Proof: token.Proof, TokenID: token.ID, TokenDigest: token.Digest, Expires: token.Expires,
	}}, nil
}

func (i *Identifier) invalid(c *call.Call, why string) *call.Fault {
	return i.Challenge(c, &oauth.Error{Code: "invalid_token", Description: why})
}

// Challenge asks for a token: a better one, or with no refusal, one at all.
func (i *Identifier) Challenge(c *call.Call, refusal *oauth.Error) *call.Fault {
	fault := call.Faultf(http.StatusUnauthorized, "no_token", "this call needs an access token, since its key stands for no service principal")
	if refusal != nil {
		fault = call.Faultf(http.StatusUnauthorized, refusal.Code, "%s", refusal.Description)
	}
	metadata := i.Scheme + "://" + c.Authority + MetadataPath
	if c.Route != nil {
		metadata += strings.TrimSuffix(c.Route.Path, "/")
	}
	fault.Headers = map[string]string{"www-authenticate": oauth.Challenge(refusal, metadata)}
	if refusal != nil && refusal.Nonce != "" {
		fault.Headers["dpop-nonce"] = refusal.Nonce
	}
	return fault
}
