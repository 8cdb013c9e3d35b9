package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// settings.Issuer explains these.
type issuerEntry struct {
	Name            string              `yaml:"name"`
	Issuer          string              `yaml:"issuer"`
	Audience        string              `yaml:"audience"`
	JWKS            *jwksEntry          `yaml:"jwks"`
	Introspection   *introspectionEntry `yaml:"introspection"`
	TLS             *tlsEntry           `yaml:"tls"`
	Timeout         Duration            `yaml:"timeout"`
	Claims          claimsEntry         `yaml:"claims"`
	ConsentOptional bool                `yaml:"consent_optional"`
	ClientsLackSub  bool                `yaml:"clients_lack_sub"`
	ProofWindow     Duration            `yaml:"proof_window"`
	ProofNonces     bool                `yaml:"proof_nonces"`
}

type jwksEntry struct {
	URL     string   `yaml:"url"`
	File    string   `yaml:"file"`
	Refresh Duration `yaml:"refresh"`
	Types   []string `yaml:"types"`
}

type introspectionEntry struct {
	URL              string   `yaml:"url"`
	ClientID         string   `yaml:"client_id"`
	ClientSecretFile string   `yaml:"client_secret_file"`
	ClientSecretEnv  string   `yaml:"client_secret_env"`
	Cache            Duration `yaml:"cache"`
}

type claimsEntry struct {
	Client        string `yaml:"client"`
	ConsentExpiry string `yaml:"consent_expiry"`
	Tenant        string `yaml:"tenant"`
	Channel       string `yaml:"channel"`
	UserType      string `yaml:"user_type"`
	Branch        string `yaml:"branch"`
	DataScope     string `yaml:"data_scope"`
	Customer      string `yaml:"customer"`
	AuthStrength  string `yaml:"auth_strength"`
	Roles         string `yaml:"roles"`
	Scopes        string `yaml:"scopes"`
	Accounts      string `yaml:"accounts"`

	Systems          string `yaml:"systems"`
	ComplianceRating string `yaml:"compliance_rating"`
}

func (c claimsEntry) over(usual settings.ClaimNames) settings.ClaimNames {
	return settings.ClaimNames{
		Client: cmp.Or(c.Client, usual.Client), ConsentExpiry: cmp.Or(c.ConsentExpiry, usual.ConsentExpiry),
		Tenant: cmp.Or(c.Tenant, usual.Tenant), Channel: cmp.Or(c.Channel, usual.Channel), UserType: cmp.Or(c.UserType, usual.UserType),
		Branch: cmp.Or(c.Branch, usual.Branch), DataScope: cmp.Or(c.DataScope, usual.DataScope), AuthStrength: cmp.Or(c.AuthStrength, usual.AuthStrength),
		Roles: cmp.Or(c.Roles, usual.Roles), Scopes: cmp.Or(c.Scopes, usual.Scopes), Accounts: cmp.Or(c.Accounts, usual.Accounts),
		Customer: cmp.Or(c.Customer, usual.Customer), Systems: cmp.Or(c.Systems, usual.Systems), ComplianceRating: cmp.Or(c.ComplianceRating, usual.ComplianceRating),
	}
}

// An Issuer is one that apps can name.
type Issuer struct {
	settings.Issuer
	// Key is its place in the file.
	Key string
}

func (d *document) issuers(entries []issuerEntry, dev bool) map[string]Issuer {
	issuers := map[string]Issuer{}
	for key, entry := range items("issuers", entries) {
		if d.require(entry.Name != "", key+".name", "is needed, for apps to refer to") {
			d.require(issuers[entry.Name].Key == "", key+".name", "%q is the name of another issuer", entry.Name)
		}
		issuers[entry.Name] = Issuer{d.issuer(key, entry, dev), key}
	}
	return issuers
}

func (d *document) issuer(key string, entry issuerEntry, dev bool) settings.Issuer {
	options := settings.DefaultIssuer
	options.Issuer, options.Audience = d.issuerURL(key+".issuer", entry.Issuer, ParseServer, dev), entry.Audience
	options.Claims, options.ConsentOptional, options.ClientsLackSub = entry.Claims.over(options.Claims), entry.ConsentOptional, entry.ClientsLackSub
	options.ProofNonces = entry.ProofNonces
	options.Timeout = d.atMost(key+".timeout", entry.Timeout, options.Timeout, time.Minute)
	options.ProofWindow = d.atMost(key+".proof_window", entry.ProofWindow, options.ProofWindow, 5*time.Minute)
	d.require(options.ProofWindow >= 2*time.Second, key+".proof_window", "must be at least 2s, since a proof's time is in whole seconds")
	d.require(entry.Audience != "", key+".audience", "is needed: it is what a token's aud must include")

	if entry.Introspection == nil {
		d.jwks(key+".jwks", cmp.Or(entry.JWKS, new(jwksEntry)), dev, &options)
	} else if d.require(entry.JWKS == nil, key, "takes either jwks or introspection") {
		d.introspection(key+".introspection", entry, dev, &options.Introspection)
	}
	overTLS := strings.HasPrefix(strings.ToLower(cmp.Or(options.KeysFile, options.KeysURL, options.Introspection.URL, options.Issuer)), "https:")
	if entry.TLS != nil && d.require(overTLS, key+".tls", "is used only with an https:// URL for jwks or introspection") {
		options.TLS = d.clientTLS(key+".tls", entry.TLS)
	}
	return options
}

func (d *document) jwks(key string, entry *jwksEntry, dev bool, options *settings.Issuer) {
	options.KeysRefresh = d.atMost(key+".refresh", entry.Refresh, options.KeysRefresh, day)
	if entry.Types != nil {
		options.Types = entry.Types
		d.require(len(entry.Types) > 0 && !slices.Contains(entry.Types, ""), key+".types", "must list what typ may be, such as [at+jwt, JWT]")
	}
	d.require(entry.URL == "" || entry.File == "", key, "takes either url or file")
	if options.KeysFile = d.resolve(entry.File); entry.URL != "" {
		options.KeysURL = d.issuerURL(key+".url", entry.URL, ParseEndpoint, dev)
	}
}

func (d *document) introspection(key string, issuer issuerEntry, dev bool, options *settings.Introspection) {
	entry := issuer.Introspection
	if options.ClientID = entry.ClientID; entry.URL != "" {
		options.URL = d.issuerURL(key+".url", entry.URL, ParseEndpoint, dev)
	}
	options.Cache = d.atMost(key+".cache", entry.Cache, options.Cache, 5*time.Minute)
	d.require(entry.ClientID != "", key+".client_id", "is needed: it is the gateway's own, at the issuer")
	options.ClientSecret = d.optionalSecret(key+".client_secret", "client secret", entry.ClientSecretFile, entry.ClientSecretEnv)
	d.require(entry.ClientSecretFile+entry.ClientSecretEnv != "" || issuer.TLS != nil && issuer.TLS.Certificate != "", key,
		"needs client_secret_file, client_secret_env, or a certificate under the issuer's tls")
}

// issuerURL returns the text as it is, since an iss is compared byte for byte.
func (d *document) issuerURL(key, text string, parse func(string) (*url.URL, error), dev bool) string {
	if server, err := parse(text); d.check(key, err) {
		d.require(dev || server.Scheme == "https", key, "must be https outside development")
	}
	return text
}

func (d *document) atMost(key string, given Duration, usual, most time.Duration) time.Duration {
	d.require(given.Duration <= most, key, "must be at most %s", most)
	return cmp.Or(given.Duration, usual)
}
