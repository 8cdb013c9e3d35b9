package config

import (
	"crypto"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Adapter is a checked adapter.yaml, with its keys loaded.
type Adapter struct {
	AdapterSettings
	SigningKey SigningKey
	Decrypter  crypto.Decrypter // or nil
	BankKeys   []envelope.TrustedKey
}

// AdapterSettings are the parts of adapter.yaml that name no key.
type AdapterSettings struct {
	Listen            string       `yaml:"listen"`
	Gateway           string       `yaml:"gateway"`
	AppID             string       `yaml:"app_id"`
	Routes            []RouteShape `yaml:"routes"`
	RequireEncryption bool         `yaml:"require_encryption"`
	// SignHeaders are passed on besides those that the profile always signs.
	SignHeaders []string `yaml:"sign_headers"`
	Limits      struct {
		RequestBody Size `yaml:"request_body"`
		// Silence is how long the gateway may send nothing at all.
		Silence Duration `yaml:"silence"`
		// Resume is how long a broken A2A stream is asked for again.
		Resume Duration `yaml:"resume"`
	} `yaml:"limits"`
}

type adapterFile struct {
	Dev           bool             `yaml:"dev"`
	Settings      AdapterSettings  `yaml:",inline"`
	SigningKey    signingKeyEntry  `yaml:"signing_key"`
	DecryptionKey *privateKeyEntry `yaml:"decryption_key"`
	BankKeys      []publicKeyEntry `yaml:"bank_keys"`
}

type privateKeyEntry struct {
	PrivateKey string `yaml:"private_key"`
}

// LoadAdapter reads an adapter's config, and reports all that is wrong with it.
func LoadAdapter(path string) (*Adapter, error) {
	var file adapterFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	a := &Adapter{AdapterSettings: file.Settings, BankKeys: d.trustedKeys("bank_keys", file.BankKeys)}
	d.checkDevelopment(file.Dev, a.Listen)
	if gateway, err := ParseServer(a.Gateway); d.check("gateway", err) {
		d.require(strings.Trim(gateway.Path, "/") == "", "gateway", "may have no path: requests keep their own")
	}
	d.require(envelope.ValidAppID(a.AppID), "app_id", "must be 1 to 64 letters, digits, dots, underscores or hyphens")
	d.require(len(file.BankKeys) > 0, "bank_keys", "needs at least one key")
	for i, route := range a.Routes {
		d.checkShape(fmt.Sprintf("routes[%d]", i), route, a.Routes[:i])
	}
	for _, name := range a.SignHeaders {
		d.require(envelope.Listable(strings.ToLower(name)), "sign_headers", "%q may not be listed", name)
	}

	a.SigningKey = d.signingKey("signing_key", file.SigningKey)
	if file.DecryptionKey != nil {
		decrypting := d.privateKey("decryption_key.private_key", file.DecryptionKey.PrivateKey)
		d.require(decrypting == nil || !decrypting.Equal(a.SigningKey.Software), "decryption_key", "is the signing key; a key has one use")
		a.Decrypter = decrypting
	}
	d.require(!a.RequireEncryption || a.Decrypter != nil, "require_encryption", "needs a decryption_key")
	return a, d.err()
}
