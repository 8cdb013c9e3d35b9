package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

const (
	defaultCRLReload     = 10 * time.Second
	defaultCRLRefresh    = 5 * time.Minute
	defaultCRLTimeout    = 5 * time.Second
	minTerminatorSecret  = 32
	defaultAddressHeader = "X-Real-IP"
	defaultClientHeader  = "X-Client-Certificate"
)

// A Channel says how partners reach the gateway. The zero value is plain HTTP.
type Channel struct {
	Certificate *tls.Certificate     // the listener's own, or nil if it speaks no TLS
	TLCP        *tlcp.Config         // its pair and suites, or nil if it speaks no TLCP
	Terminator  *settings.Terminator // unless nil, the only way in
	Clients     *Clients             // nil if client certificates are not used
}

// Secured reports whether the listener makes handshakes.
func (c Channel) Secured() bool { return c.Certificate != nil || c.TLCP != nil }

// Clients says whose certificates are accepted.
type Clients struct {
	Authorities []*smx509.Certificate
	CRLs        *settings.CRLSources // nil if revocation is not checked
	// Optional lets in a client that has no certificate.
	Optional bool
}

type channelEntry struct {
	TLS        *keyPairEntry    `yaml:"tls"`
	TLCP       *tlcpEntry       `yaml:"tlcp"`
	Clients    *clientsEntry    `yaml:"clients"`
	Terminator *terminatorEntry `yaml:"terminator"`
}

type clientsEntry struct {
	CA         string      `yaml:"ca"`
	CRLs       []string    `yaml:"crls"`
	CRLReload  Duration    `yaml:"crl_reload"`
	FetchCRLs  *fetchEntry `yaml:"fetch_crls"`
	WithoutCRL bool        `yaml:"without_crl"`
	Optional   bool        `yaml:"optional"`
}

// settings.CRLFetching explains these.
type fetchEntry struct {
	URLs               []string  `yaml:"urls"`
	DistributionPoints bool      `yaml:"distribution_points"`
	Refresh            Duration  `yaml:"refresh"`
	Timeout            Duration  `yaml:"timeout"`
	TLS                *tlsEntry `yaml:"tls"`
}

type terminatorEntry struct {
	Certificates      []string `yaml:"certificates"`
	SecretFile        string   `yaml:"secret_file"`
	SecretEnv         string   `yaml:"secret_env"`
	AddressHeader     string   `yaml:"address_header"`
	CertificateHeader string   `yaml:"certificate_header"`
}

type pinEntry struct {
	File      string `yaml:"file"`
	SHA256    string `yaml:"sha256"`
	Subject   string `yaml:"subject"`
	SubjectOf string `yaml:"subject_of"`
}

func (d *document) channel(entry channelEntry, dev bool, listen string) (s Channel) {
	secured := entry.TLS != nil || entry.TLCP != nil || entry.Terminator != nil
	d.require(secured || dev, "channel", "needs tls or a terminator outside development, or else tlcp")
	if entry.TLS != nil {
		s.Certificate = d.keyPair("channel.tls", *entry.TLS)
	}
	if entry.TLCP != nil {
		asks := entry.Terminator == nil && entry.Clients != nil || entry.Terminator != nil && len(entry.Terminator.Certificates) > 0
		s.TLCP = d.serverTLCP("channel.tlcp", *entry.TLCP, asks)
	}
	if entry.Terminator != nil {
		s.Terminator = d.terminator("channel.terminator", entry.Terminator)
		if !s.Secured() {
			d.require(len(entry.Terminator.Certificates) == 0, "channel.terminator.certificates", "can only be shown over channel.tls or channel.tlcp")
			d.require(CheckLoopback(listen) == nil, "channel.terminator", "needs channel.tls or channel.tlcp, unless listen is on loopback")
		}
	}
	if entry.Clients != nil {
		d.require(secured, "channel.clients", "needs channel.tls or channel.terminator, or else channel.tlcp")
		s.Clients = d.clients("channel.clients", entry.Clients)
	}
	return s
}

func (d *document) clients(key string, entry *clientsEntry) *Clients {
	checked := len(entry.CRLs) > 0 || entry.FetchCRLs != nil
	d.require(entry.WithoutCRL != checked, key+".crls", "needs a file from each CA or fetch_crls, or else without_crl: true, and not both")
	c := &Clients{Authorities: d.certificates(key+".ca", entry.CA), Optional: entry.Optional}
	if c.Authorities != nil && checked {
		c.CRLs = &settings.CRLSources{Reload: cmp.Or(entry.CRLReload.Duration, defaultCRLReload)}
		for _, path := range entry.CRLs {
			c.CRLs.Files = append(c.CRLs.Files, d.resolve(path))
		}
		if entry.FetchCRLs != nil {
			c.CRLs.Fetching = d.fetching(key+".fetch_crls", entry.FetchCRLs)
		}
	}
	return c
}

// fetching allows plain HTTP, since a list is signed.
func (d *document) fetching(key string, entry *fetchEntry) *settings.CRLFetching {
	d.require(len(entry.URLs) > 0 || entry.DistributionPoints, key, "needs urls, or distribution_points: true")
	d.require(len(entry.URLs) <= settings.MaxCRLURLs, key+".urls", "may have at most %d entries", settings.MaxCRLURLs)
	for key, text := range items(key+".urls", entry.URLs) {
		_, err := ParseEndpoint(text)
		d.check(key, err)
	}
	return &settings.CRLFetching{
		URLs: entry.URLs, DistributionPoints: entry.DistributionPoints,
		Refresh: d.atMost(key+".refresh", entry.Refresh, defaultCRLRefresh, day),
		Timeout: d.atMost(key+".timeout", entry.Timeout, defaultCRLTimeout, time.Minute),
		TLS:     d.clientTLS(key+".tls", entry.TLS),
	}
}

func (d *document) terminator(key string, entry *terminatorEntry) *settings.Terminator {
	t := &settings.Terminator{
		AddressHeader:     cmp.Or(entry.AddressHeader, defaultAddressHeader),
		CertificateHeader: cmp.Or(entry.CertificateHeader, defaultClientHeader),
	}
	d.require(envelope.Listable(strings.ToLower(t.AddressHeader)), key+".address_header", "is not a header that a terminator may set")
	d.require(envelope.Listable(strings.ToLower(t.CertificateHeader)), key+".certificate_header", "is not a header that a terminator may set")
	d.require(!strings.EqualFold(t.AddressHeader, t.CertificateHeader), key+".certificate_header", "is the address's header too")

	hasSecret := entry.SecretFile != "" || entry.SecretEnv != ""
	d.require(hasSecret || len(entry.Certificates) > 0, key, "must authenticate itself: give certificates, secret_file or secret_env")
	t.Secret = d.optionalSecret(key+".secret", "terminator secret", entry.SecretFile, entry.SecretEnv)
	d.require(t.Secret == "" || len(t.Secret) >= minTerminatorSecret, key, "its secret must have at least %d characters", minTerminatorSecret)
	for key, path := range items(key+".certificates", entry.Certificates) {
		if leaf := d.leaf(key, path); leaf != nil {
			t.Certificates = append(t.Certificates, leaf)
		}
	}
	return t
}

// pins reads the certificates of one app.
func (d *document) pins(key string, entries []pinEntry) (pins settings.Pins) {
	for at, entry := range items(key, entries) {
		pin := d.pin(at, entry)
		if other, taken := d.pinned[pin]; taken && pin != (settings.Pin{}) {
			d.require(other == key, at, "is also in %s; a certificate has one app", other)
		}
		d.pinned[pin] = key
		pins = append(pins, pin)
	}
	return pins
}

// An attribute is one that OpenSSL and Go print alike. Any other would never match.
const attribute = `(CN|OU|O|L|ST|C)=(\\[^[:xdigit:]]|[^\\,])+`

var subjectForm = regexp.MustCompile(`^` + attribute + `(,` + attribute + `)*$`)

func (d *document) pin(key string, entry pinEntry) (pin settings.Pin) {
	switch entry {
	case pinEntry{}:
		d.failf(key, "needs one of file, sha256, subject and subject_of")
	case pinEntry{File: entry.File}:
		if leaf := d.leaf(key+".file", entry.File); leaf != nil {
			pin.Thumbprint = keyfile.Thumbprint(leaf.Raw)
			d.pinEnds[pin] = leaf.NotAfter
		}
	case pinEntry{SHA256: entry.SHA256}:
		digest, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(entry.SHA256))
		d.require(err == nil && len(digest) == sha256.Size, key+".sha256", "must be 64 hex digits, with or without colons")
		pin.Thumbprint = base64.RawURLEncoding.EncodeToString(digest)
	case pinEntry{Subject: entry.Subject}:
		d.require(subjectForm.MatchString(entry.Subject), key+".subject", "must be in the form CN=agent,O=Partner,C=CN; or use subject_of")
		pin.Subject = entry.Subject
	case pinEntry{SubjectOf: entry.SubjectOf}:
		// The pin outlasts this certificate, so its expiry is not noted.
		if chain, err := keyfile.Certificates(d.resolve(entry.SubjectOf)); d.check(key+".subject_of", err) {
			pin.Subject = keyfile.Subject(chain[0])
			d.require(pin.Subject != "", key+".subject_of", "the certificate has no subject")
		}
	default:
		d.failf(key, "may have only one of file, sha256, subject and subject_of")
	}
	return pin
}

// certificates returns nil after noting a problem.
func (d *document) certificates(key, path string) []*smx509.Certificate {
	if !d.require(path != "", key, "is missing") {
		return nil
	}
	certificates, err := keyfile.Certificates(d.resolve(path))
	d.check(key, err)
	for _, c := range certificates {
		d.expiries.note("certificate", key+" "+keyfile.Subject(c), c.NotAfter)
	}
	return certificates
}

// leaf returns a file's first certificate, which its chain may follow.
func (d *document) leaf(key, path string) *smx509.Certificate {
	if certificates := d.certificates(key, path); certificates != nil {
		return certificates[0]
	}
	return nil
}
