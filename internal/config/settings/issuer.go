// Package settings has the data that a config gives to the stages. It is all that they know of the config, and it does no work.
package settings

import (
	"crypto/tls"
	"time"
)

// An Issuer is an authorisation server. Start from DefaultIssuer, and set one of KeysURL,
// KeysFile and Introspection.URL.
type Issuer struct {
	// Issuer is its tokens' iss, and Audience what their aud must include.
	Issuer, Audience string

	// With neither of these, and no Introspection, the keys are found by discovery.
	KeysURL, KeysFile string
	// KeysRefresh is how old the keys get before they are read again.
	KeysRefresh time.Duration
	// Types are what a JWT's typ may be.
	Types []string

	Introspection Introspection

	TLS *tls.Config
	// Timeout covers one request to the issuer.
	Timeout time.Duration

	Claims ClaimNames
	// ConsentOptional admits a user's token that does not say when consent ends.
	ConsentOptional bool
	// ClientsLackSub says that every user's token has a sub, and no client's own has.
	ClientsLackSub bool
	// ProofWindow is how far a DPoP proof's iat may be from our clock, either way.
	ProofWindow time.Duration
	// ProofNonces has each DPoP proof carry a nonce of the gateway's.
	ProofNonces bool
	// SignsUsersIn marks the bank's identity provider, whose tokens are only exchanged. They need no binding and no consent.
	SignsUsersIn bool
}

// DefaultIssuer has the options that need not be given.
var DefaultIssuer = Issuer{
	KeysRefresh: 5 * time.Minute, Types: []string{"at+jwt"}, Introspection: Introspection{Cache: 5 * time.Second},
	Timeout: 2 * time.Second, ProofWindow: time.Minute,
	Claims: ClaimNames{
		Client: "client_id", ConsentExpiry: "consent_exp", Tenant: "tenant", Channel: "channel", UserType: "user_type", Branch: "branch",
		DataScope: "data_scope", Customer: "customer_id", AuthStrength: "acr", Roles: "roles", Scopes: "scope", Accounts: "accounts",
		Systems: "systems", ComplianceRating: "compliance_rating",
	},
}

// Introspection is how to ask an issuer about a token, by RFC 7662.
type Introspection struct {
	URL string
	// Without a ClientSecret, the gateway authenticates by its certificate.
	ClientID, ClientSecret string
	// Cache is how long an answer of "active" is believed.
	Cache time.Duration
}

// ClaimNames say where an issuer puts the claims on which issuers differ. Dots
// lead into objects, unless there is a claim with that very name.
type ClaimNames struct {
	Client, ConsentExpiry, Tenant, Channel, UserType, Branch, DataScope, Customer, AuthStrength, Roles, Scopes, Accounts, Systems, ComplianceRating string
}
