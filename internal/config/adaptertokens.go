package config

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

type tokenClientEntry struct {
	TokenEndpoint string           `yaml:"token_endpoint"`
	ClientID      string           `yaml:"client_id"`
	SecretFile    string           `yaml:"client_secret_file"`
	SecretEnv     string           `yaml:"client_secret_env"`
	TLS           *tlsEntry        `yaml:"tls"`
	TLCP          *tlcpClientEntry `yaml:"tlcp"`
	Grants        []string         `yaml:"grants"`
	Scope         string           `yaml:"scope"`
	Resource      string           `yaml:"resource"`
	Audience      string           `yaml:"audience"`
	Binding       string           `yaml:"binding"`
	DPoPKey       string           `yaml:"dpop_key"`
}

func (d *document) tokenClient(entry *tokenClientEntry, a *Adapter, dev bool) *tokenclient.Config {
	c := &tokenclient.Config{
		TokenEndpoint: entry.TokenEndpoint, ClientID: entry.ClientID, CertificateBound: entry.Binding == "certificate",
		Scope: entry.Scope, Resource: entry.Resource, Audience: entry.Audience,
	}
	if endpoint, err := ParseServer(c.TokenEndpoint); d.check("oauth.token_endpoint", err) && endpoint.Scheme != "https" {
		d.require(dev && isLoopbackHost(endpoint.Hostname()), "oauth.token_endpoint", "must be https, unless it is on loopback and dev is true")
		d.require(entry.TLS == nil, "oauth.tls", "needs an https token_endpoint")
		d.require(entry.TLCP == nil, "oauth.tlcp", "needs an https token_endpoint")
	}
	d.require(c.ClientID != "", "oauth.client_id", "is missing")
	d.require(len(entry.Grants) > 0, "oauth.grants", "needs client_credentials, token_exchange or both")
	for _, grant := range entry.Grants {
		switch grant {
		case "client_credentials":
			c.ClientCredentials = true
		case "token_exchange":
			c.TokenExchange = true
		default:
			d.failf("oauth.grants", "%q is not client_credentials or token_exchange", grant)
		}
	}

	d.require(entry.TLS == nil || entry.TLCP == nil, "oauth.tlcp", "excludes oauth.tls")
	c.TLS, c.TLCP = d.clientTLS("oauth.tls", entry.TLS), d.clientTLCP("oauth.tlcp", entry.TLCP)
	certificate := ownCertificate(c.TLS, c.TLCP)
	c.ClientSecret = d.optionalSecret("oauth.client_secret", "client secret", entry.SecretFile, entry.SecretEnv)
	d.require(entry.SecretFile+entry.SecretEnv != "" || certificate != nil, "oauth", "needs client_secret_file, client_secret_env or tls.certificate, or else tlcp.signing")

	if c.CertificateBound {
		d.require(entry.DPoPKey == "", "oauth.dpop_key", "is not used with binding: certificate")
		d.require(certificate != nil && (a.Tunnel != "" || bytes.Equal(certificate, ownCertificate(a.TLS, a.TLCP))),
			"oauth.binding", "needs one certificate in both oauth.tls and tls, or in both oauth.tlcp and tlcp")
	} else if d.require(entry.Binding == "" || entry.Binding == "dpop", "oauth.binding", "must be dpop or certificate") && entry.DPoPKey != "" {
		c.DPoPKey = d.p256Key("oauth.dpop_key", entry.DPoPKey)
	}
	return c
}

func ownCertificate(config *tls.Config, national *tlcp.Config) []byte {
	if national != nil && len(national.Sign.Chain) > 0 {
		return national.Sign.Chain[0].Raw
	}
	if config == nil || len(config.Certificates) == 0 || len(config.Certificates[0].Certificate) == 0 {
		return nil
	}
	return config.Certificates[0].Certificate[0]
}

func (d *document) p256Key(key, path string) *ecdsa.PrivateKey {
	text, err := textfile.Read(d.resolve(path))
	if !d.checkKeyFile(key, path, err) {
		return nil
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if block.Type == "EC PRIVATE KEY" {
			parsed, _ = x509.ParseECPrivateKey(block.Bytes)
		}
		if private, _ := parsed.(*ecdsa.PrivateKey); private != nil && private.Curve == elliptic.P256() {
			return private
		}
	}
	d.failf(key, "holds no unencrypted P-256 private key in PEM")
	return nil
}
