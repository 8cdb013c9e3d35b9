package config

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/tls"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// Tokens sets up the bank's own OAuth issuer.
type Tokens struct {
	Listener
	Issuer, Audience string
	Lifetime         time.Duration
	// The first key whose time it is signs. All that have not ended are published.
	Keys []TokenKey
	// Provider signs the bank's users in. It is nil if there are only service credentials.
	Provider *settings.Issuer
	// Portals are the Provider's clients in which users give and withdraw consent.
	Portals        []string
	LongestConsent time.Duration
	Clients        map[string]*TokenClient
}

// A TokenKey is either of P-256 or of SM2.
type TokenKey struct {
	P256 *ecdsa.PrivateKey
	SM2  SigningKey
	envelope.Validity
}

// A TokenClient may ask for tokens, or about them.
type TokenClient struct {
	ID string
	// It shows whichever of these it has, or both.
	Secret       string
	Certificates settings.Pins
	// SignIns are the Provider's clients whose users it may act for, within Scopes.
	SignIns, Scopes []string
	Service         *ServiceGrant // nil if it has no rights of its own
	// Introspects lets it ask about the tokens of other clients.
	Introspects bool
}

// A ServiceGrant is all that an unattended agent's tokens may allow.
type ServiceGrant struct {
	Tenant                  string
	Scopes, Accounts, Roles []string
	Amounts                 settings.DailyTotals
	NotAfter                time.Time
}

type tokensEntry struct {
	Listen   string          `yaml:"listen"`
	TLS      *keyPairEntry   `yaml:"tls"`
	ClientCA string          `yaml:"client_ca"`
	Issuer   string          `yaml:"issuer"`
	Audience string          `yaml:"audience"`
	Lifetime Duration        `yaml:"lifetime"`
	Keys     []tokenKeyEntry `yaml:"keys"`
	Provider *providerEntry  `yaml:"identity_provider"`
	Consent  consentEntry    `yaml:"consent"`
	Clients  []clientEntry   `yaml:"clients"`
}

type tokenKeyEntry struct {
	Algorithm string          `yaml:"algorithm"`
	Key       signingKeyEntry `yaml:",inline"`
	Period    period          `yaml:",inline"`
}

type providerEntry struct {
	Issuer        string              `yaml:"issuer"`
	Audience      string              `yaml:"audience"`
	JWKS          *jwksEntry          `yaml:"jwks"`
	Introspection *introspectionEntry `yaml:"introspection"`
	TLS           *tlsEntry           `yaml:"tls"`
	Timeout       Duration            `yaml:"timeout"`
	Claims        claimsEntry         `yaml:"claims"`
}

type consentEntry struct {
	Portals []string `yaml:"portals"`
	Longest Duration `yaml:"longest"`
}

type clientEntry struct {
	ID           string     `yaml:"id"`
	SecretFile   string     `yaml:"secret_file"`
	SecretEnv    string     `yaml:"secret_env"`
	Certificates []pinEntry `yaml:"certificates"`
	Introspects  bool       `yaml:"introspects"`
	Users        struct {
		SignIns []string `yaml:"sign_in_to"`
		Scopes  []string `yaml:"scopes"`
	} `yaml:"users"`
	Service *serviceGrantEntry `yaml:"service"`
}

type serviceGrantEntry struct {
	Tenant   string        `yaml:"tenant"`
	Scopes   []string      `yaml:"scopes"`
	Accounts []string      `yaml:"accounts"`
	Roles    []string      `yaml:"roles"`
	Amounts  []amountEntry `yaml:"amounts"`
	NotAfter instant       `yaml:"not_after"`
}

const minClientSecret = 16

func (d *document) tokens(key string, entry tokensEntry, dev bool) *Tokens {
	s := &Tokens{
		Listener: d.listener(key, entry.Listen, entry.TLS, dev), Audience: entry.Audience, Portals: entry.Consent.Portals, Clients: map[string]*TokenClient{},
		Lifetime:       d.atMost(key+".lifetime", entry.Lifetime, 5*time.Minute, time.Hour),
		LongestConsent: d.atMost(key+".consent.longest", entry.Consent.Longest, 365*day, 3650*day),
	}
	s.Issuer = d.issuerURL(key+".issuer", cmp.Or(entry.Issuer, s.URL()), ParseServer, dev)
	d.require(strings.Count(s.Issuer, "/") <= 2, key+".issuer", "may have no path, and no / at its end")
	d.require(s.Audience != "", key+".audience", "is needed: it is the audience that the gateway's entry under issuers has")
	d.require(s.Lifetime >= time.Second, key+".lifetime", "must be at least 1s")
	if entry.ClientCA != "" && d.require(s.TLS != nil, key+".client_ca", "needs %s.tls", key) {
		s.TLS.ClientCAs, s.TLS.ClientAuth = d.roots(key+".client_ca", entry.ClientCA), tls.VerifyClientCertIfGiven
	}
	d.require(len(entry.Keys) > 0, key+".keys", "needs at least one key")
	for key, given := range items(key+".keys", entry.Keys) {
		s.Keys = append(s.Keys, d.tokenKey(key, given, dev))
	}
	if p := entry.Provider; p != nil {
		s.Provider = new(d.issuer(key+".identity_provider", issuerEntry{
			Issuer: p.Issuer, Audience: p.Audience, JWKS: p.JWKS, Introspection: p.Introspection, TLS: p.TLS, Timeout: p.Timeout, Claims: p.Claims,
		}, dev))
		s.Provider.SignsUsersIn = true
	}
	d.require(s.Portals == nil || s.Provider != nil, key+".consent.portals", "needs identity_provider")
	for key, given := range items(key+".clients", entry.Clients) {
		d.require(s.Clients[given.ID] == nil, key+".id", "%s is registered already", given.ID)
		d.require(given.Certificates == nil || entry.ClientCA != "", key+".certificates", "needs client_ca, by which they are verified")
		s.Clients[given.ID] = d.client(key, given, s, dev)
	}
	return s
}

func (d *document) tokenKey(key string, entry tokenKeyEntry, dev bool) TokenKey {
	k, file := TokenKey{Validity: d.validity(key, entry.Period)}, entry.Key.PrivateKey
	if word(d, key+".algorithm", cmp.Or(entry.Algorithm, "ES256"), "ES256", "SM2SM3") == "SM2SM3" {
		d.require(dev || file == "", key+".private_key", "only dev: true allows an SM2 key in software; give public_key and devices")
		k.SM2 = d.signingKey(key, entry.Key)
	} else if entry.Key.PrivateKey = ""; d.require(file != "" && !isGiven(entry.Key), key, "an ES256 key has a private_key and nothing else; for a key in a device, say algorithm: SM2SM3") {
		k.P256 = d.p256Key(key+".private_key", file)
	}
	return k
}

func (d *document) client(key string, entry clientEntry, s *Tokens, dev bool) *TokenClient {
	c := &TokenClient{
		ID: entry.ID, Secret: d.optionalSecret(key+".secret", "client secret", entry.SecretFile, entry.SecretEnv),
		SignIns: entry.Users.SignIns, Scopes: entry.Users.Scopes, Introspects: entry.Introspects,
	}
	d.require(envelope.ValidAppID(c.ID), key+".id", "must be 1 to 64 letters, digits, dots, underscores or hyphens")
	for key, pin := range items(key+".certificates", entry.Certificates) {
		c.Certificates = append(c.Certificates, d.pin(key, pin))
	}
	d.require(entry.SecretFile+entry.SecretEnv != "" || len(c.Certificates) > 0, key, "needs secret_file, secret_env or certificates")
	d.require(c.Secret == "" || len(c.Secret) >= minClientSecret, key, "the secret needs at least %d characters", minClientSecret)
	d.require(!c.Introspects || entry.SecretFile+entry.SecretEnv != "", key+".introspects", "needs a secret")
	if isGiven(entry.Users) {
		d.require(s.Provider != nil, key+".users", "needs identity_provider")
		d.require(len(c.SignIns) > 0, key+".users.sign_in_to", "must list the partner's client IDs at the identity provider")
		d.require(!slices.ContainsFunc(c.SignIns, func(id string) bool { return slices.Contains(s.Portals, id) }), key+".users.sign_in_to",
			"has a client that is also under consent.portals, so the partner could consent in its users' name")
		d.require(len(c.Scopes) > 0, key+".users.scopes", "must list what a user can consent to")
		d.checkNames(key+".users.scopes", c.Scopes)
	}
	if grant := entry.Service; grant != nil {
		c.Service = &ServiceGrant{
			Tenant: grant.Tenant, Scopes: grant.Scopes, Accounts: grant.Accounts, Roles: grant.Roles,
			Amounts: d.dailyTotals(key+".service.amounts", grant.Amounts), NotAfter: grant.NotAfter.at,
		}
		d.checkNames(key+".service.scopes", grant.Scopes)
		d.checkNames(key+".service.accounts", grant.Accounts)
		d.require(dev || !grant.NotAfter.at.IsZero(), key+".service.not_after", "is needed outside development")
		d.expiries.note("grant", "client "+c.ID, grant.NotAfter.at)
	}
	return c
}

// checkNames is for what a request lists with spaces between.
func (d *document) checkNames(key string, names []string) {
	for _, name := range names {
		d.require(name != "*" && slices.Equal(strings.Fields(name), []string{name}), key, "%q is not one name: list them one by one, without spaces", name)
	}
}
