package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const soundIssuer = "name: bank, issuer: https://login.example, audience: agents"

// loadIssuers reads a list of issuers, beside files that were saved on Windows.
func loadIssuers(t *testing.T, list string) (*document, []issuerEntry) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"issuers.yaml": "issuers: [" + list + "]",
		"secret":       "open sesame",
		"jwks.json":    `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "WGZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmY"}]}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("\ufeff\r\n"+text+"\r\n\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var file struct {
		Issuers []issuerEntry `yaml:"issuers"`
	}
	return testkit.Must(load(filepath.Join(dir, "issuers.yaml"), &file)), file.Issuers
}

func TestAnIssuersKeysBecomeItsOptions(t *testing.T) {
	for keys, change := range map[string]func(*oauth.Options, *document){
		"jwks: {url: https://login.example/jwks}": func(o *oauth.Options, _ *document) { o.KeysURL = "https://login.example/jwks" },
		`jwks: {url: "https://login.example/keys?appid=1"}, clients_lack_sub: true`: func(o *oauth.Options, _ *document) {
			o.KeysURL, o.ClientsLackSub = "https://login.example/keys?appid=1", true
		},
		"jwks: {file: jwks.json, refresh: 1d, types: [JWT]}, timeout: 7s, proof_window: 9s, consent_optional: true": func(o *oauth.Options, d *document) {
			o.KeysFile, o.KeysRefresh, o.Types = d.resolve("jwks.json"), 24*time.Hour, []string{"JWT"}
			o.Timeout, o.ProofWindow, o.ConsentOptional = 7*time.Second, 9*time.Second, true
		},
		"introspection: {url: https://login.example/i, client_id: gateway, client_secret_file: secret, cache: 1s}, claims: {client: azp}": func(o *oauth.Options, _ *document) {
			o.Introspection = settings.Introspection{URL: "https://login.example/i", ClientID: "gateway", ClientSecret: "open sesame", Cache: time.Second}
			o.Claims.Client = "azp"
		},
		"jwks: {file: jwks.json}, claims: {client: a, consent_expiry: b, tenant: c, channel: d, user_type: e, branch: f, " +
			"data_scope: g, auth_strength: h, roles: i, scopes: j, accounts: k, customer: l, systems: m, compliance_rating: n}": func(o *oauth.Options, d *document) {
			o.KeysFile, o.Claims = d.resolve("jwks.json"), settings.ClaimNames{
				Client: "a", ConsentExpiry: "b", Tenant: "c", Channel: "d", UserType: "e", Branch: "f",
				DataScope: "g", AuthStrength: "h", Roles: "i", Scopes: "j", Accounts: "k", Customer: "l", Systems: "m", ComplianceRating: "n",
			}
		},
	} {
		d, entries := loadIssuers(t, "{"+soundIssuer+", "+keys+"}")
		want := settings.DefaultIssuer
		want.Issuer, want.Audience = "https://login.example", "agents"
		change(&want, d)
		if got := d.issuer("issuers[0]", entries[0], false); d.err() != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\ngot  %+v\nwant %+v", keys, d.err(), got, want)
		}
	}
}

func TestAnIssuersMistakesAreNamed(t *testing.T) {
	const keys, asking = "jwks: {file: jwks.json}", "introspection: {url: https://login.example/i, client_id: gateway"
	with := func(more string) string { return "{" + soundIssuer + ", " + more + "}" }
	for list, want := range map[string]string{
		"{" + keys + "}":                                      "issuers[0].name: is needed",
		"{name: a, " + keys + "}":                             "issuers[0].audience: is needed",
		"{issuer: login.example, " + keys + "}":               "issuers[0].issuer: an http:// or https:// URL",
		"{issuer: http://login.example, " + keys + "}":        "issuers[0].issuer: must be https outside development",
		with(keys) + ", " + with(keys):                        `issuers[1].name: "bank" is the name of another issuer`,
		with(keys + ", " + asking + "}"):                      "issuers[0]: takes either jwks or introspection",
		with(keys + ", timeout: 2m"):                          "timeout: must be at most 1m",
		with(keys + ", proof_window: 1s"):                     "proof_window: must be at least 2s",
		with(keys + ", proof_window: 6m"):                     "proof_window: must be at most 5m",
		with(keys + ", tls: {server_name: a}"):                "tls: is used only with an https:// URL",
		with("jwks: {url: https://a.example, file: b}"):       "jwks: takes either url or file",
		with("jwks: {url: http://login.example/jwks}"):        "jwks.url: must be https outside development",
		with("jwks: {url: https://a.example}, tls: {ca: b}"):  "tls.ca: open ",
		`{issuer: "https://a.example?b", ` + keys + "}":       "issuers[0].issuer: the URL may not have a query",
		with(`jwks: {url: "https://a.example?b#c"}`):          "jwks.url: the URL may not have a fragment",
		with("jwks: {file: jwks.json, refresh: 2d}"):          "jwks.refresh: must be at most 24h",
		with("jwks: {file: jwks.json, types: []}"):            "jwks.types: must list what typ may be",
		with("introspection: {url: http://login.example/i}"):  "introspection.url: must be https outside development",
		with("introspection: {url: https://login.example/i}"): "introspection.client_id: is needed",
		with(asking + "}"):                                    "introspection: needs client_secret_file, client_secret_env, or a certificate",
		with(asking + ", cache: 6m}"):                         "introspection.cache: must be at most 5m",
		with(asking + ", client_secret_env: open sesame}"):    "client_secret_env: the client secret's environment variable is empty",
	} {
		d, entries := loadIssuers(t, list)
		d.issuers(entries, false)
		if err := d.err(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s\ngot  %v\nwant %s", list, err, want)
		}
	}
}
