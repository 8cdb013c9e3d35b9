package config

import (
	"crypto"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// TLCPKeys are those of one tlcp section, of which at least one is in devices. Whoever opens those puts them into Config.
type TLCPKeys struct {
	Section    string
	Config     *tlcp.Config
	Signing    SigningKey
	Encryption DecryptionKey
}

// tlcpEntry is one side's own certificates and suites.
type tlcpEntry struct {
	Signing    *tlcpKeyEntry `yaml:"signing"`
	Encryption *tlcpKeyEntry `yaml:"encryption"`
	Suites     []string      `yaml:"suites"`
}

type tlcpKeyEntry struct {
	Certificate string          `yaml:"certificate"`
	File        privateKeyEntry `yaml:",inline"`
	Devices     []deviceEntry   `yaml:"devices"`
}

// tlcp.Dialect explains the last four.
type tlcpClientEntry struct {
	Own            tlcpEntry `yaml:",inline"`
	CA             string    `yaml:"ca"`
	ServerName     string    `yaml:"server_name"`
	PrefixECDHE    bool      `yaml:"ecdhe_length_prefix"`
	SignTranscript bool      `yaml:"sign_transcript"`
	OneCertificate bool      `yaml:"one_certificate"`
	NoExtensions   bool      `yaml:"no_extensions"`
}

// clientTLCP returns nil without an entry.
func (d *document) clientTLCP(key string, entry *tlcpClientEntry) *tlcp.Config {
	if entry == nil {
		return nil
	}
	shows := entry.Own.Signing != nil || entry.Own.Encryption != nil
	config := &tlcp.Config{
		ServerName: entry.ServerName, RootCAs: smx509.NewCertPool(), CipherSuites: d.suites(key, entry.Own, shows),
		Dialect: tlcp.Dialect{
			PrefixECDHE: entry.PrefixECDHE, SignTranscript: entry.SignTranscript, OneCertificate: entry.OneCertificate, NoExtensions: entry.NoExtensions,
		},
	}
	if d.require(entry.CA != "", key+".ca", "is missing; a system has no SM2 roots") {
		roots, err := keyfile.Certificates(d.resolve(entry.CA))
		d.check(key+".ca", err)
		for _, root := range roots {
			config.RootCAs.AddCert(root)
		}
	}
	if shows {
		d.tlcpPair(key, entry.Own, config)
	}
	return config
}

// serverTLCP is told whether clients are asked for certificates.
func (d *document) serverTLCP(key string, entry tlcpEntry, asks bool) *tlcp.Config {
	config := &tlcp.Config{CipherSuites: d.suites(key, entry, asks)}
	d.tlcpPair(key, entry, config)
	return config
}

// suites refuses a listed one that could never be used. A default one is left out in silence.
func (d *document) suites(key string, entry tlcpEntry, mutual bool) (suites []tlcp.Suite) {
	key += ".suites"
	d.require(entry.Suites == nil || len(entry.Suites) > 0, key, "is empty; list some, or leave it out")
	for _, name := range entry.Suites {
		suite, err := tlcp.ParseSuite(strings.ReplaceAll(name, "-", "_"))
		if d.check(key, err) && slices.Contains([]tlcp.Suite{tlcp.ECDHEWithGCM, tlcp.ECDHEWithCBC}, suite) {
			d.require(mutual, key, "%v needs client certificates", suite)
			d.require(entry.Encryption == nil || entry.Encryption.Devices == nil, key, "%v needs the encryption key in a file, since devices are asked only to decrypt", suite)
		}
		suites = append(suites, suite)
	}
	return suites
}

func (d *document) tlcpPair(key string, entry tlcpEntry, config *tlcp.Config) {
	if !d.require(entry.Signing != nil && entry.Encryption != nil, key, "needs both signing and encryption, each with a certificate and its key") {
		return
	}
	keys, problems := TLCPKeys{Section: key, Config: config}, len(d.problems)
	config.Sign, keys.Signing.Public = d.tlcpCertificate(key+".signing", *entry.Signing)
	config.Encrypt, keys.Encryption.Public = d.tlcpCertificate(key+".encryption", *entry.Encryption)
	if len(d.problems) == problems {
		d.check(key, tlcp.CheckPair(config.Sign, config.Encrypt))
	}
	if entry.Signing.Devices != nil {
		keys.Signing.Devices = d.devices(key+".signing.devices", entry.Signing.Devices, d.dialect)
	}
	if entry.Encryption.Devices != nil {
		keys.Encryption.Devices = d.decryptionDevices(key+".encryption.devices", entry.Encryption.Devices)
	}
	if keys.Signing.Devices != nil || keys.Encryption.Devices != nil {
		d.tlcpKeys = append(d.tlcpKeys, keys)
	}
}

func (d *document) tlcpCertificate(key string, entry tlcpKeyEntry) (c tlcp.Certificate, public *envelope.PublicKey) {
	if d.require(entry.Certificate != "", key+".certificate", "is missing") {
		var err error
		if c.Chain, err = keyfile.Certificates(d.resolve(entry.Certificate)); d.check(key+".certificate", err) &&
			d.require(sm2.IsSM2PublicKey(c.Chain[0].PublicKey), key+".certificate", "is not an SM2 certificate; others go under tls") {
			public, err = envelope.NewPublicKey(c.Chain[0].PublicKey)
			d.check(key+".certificate", err)
			d.expiries.note("certificate", key, c.Chain[0].NotAfter)
		}
	}
	if entry.Devices == nil {
		c.Key = d.privateKey(key, entry.File)
	} else if d.require(entry.File == privateKeyEntry{}, key+".private_key", "is for a software key, and excludes devices") {
		c.Key = unopenedKey{public}
	}
	return c, public
}

// An unopenedKey stands for one in devices, until those have been opened.
type unopenedKey struct{ public *envelope.PublicKey }

var errUnopened = errors.New("the devices of this key are not open")

func (k unopenedKey) Public() crypto.PublicKey { return k.public.Point() }

func (unopenedKey) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errUnopened
}

func (unopenedKey) Decrypt(io.Reader, []byte, crypto.DecrypterOpts) ([]byte, error) {
	return nil, errUnopened
}

func (d *document) takeTLCPKeys() (keys []TLCPKeys) {
	keys, d.tlcpKeys = d.tlcpKeys, nil
	return keys
}
