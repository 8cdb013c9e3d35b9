package settings

import (
	"crypto/tls"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// CRLSources say where revocation lists come from.
type CRLSources struct {
	Files []string
	// Reload is how often the files are read again.
	Reload time.Duration
	// Fetching is nil if no list is fetched.
	Fetching *CRLFetching
}

// MaxCRLURLs bounds the URLs that are followed, whoever named them.
const MaxCRLURLs = 256

// CRLFetching says which lists are fetched, and how.
type CRLFetching struct {
	URLs []string
	// DistributionPoints adds the URLs in each certificate that chains to one of the CAs.
	DistributionPoints bool
	// Refresh is the longest time between two fetches of a URL, and Timeout covers one.
	Refresh, Timeout time.Duration
	TLS              *tls.Config
}

// A Terminator ends the partners' TLS or TLCP, and reports on them in headers.
// It must show each kind of credential that is set.
type Terminator struct {
	// Certificates are those with which it may make its own TLS connections to us.
	Certificates []*smx509.Certificate
	Secret       string

	AddressHeader, CertificateHeader string
}

// A Pin names one certificate by its thumbprint, or else all with a subject.
type Pin struct{ Thumbprint, Subject string }

// Pins tie certificates to an app.
type Pins []Pin

// Match reports whether a certificate is one of them.
func (pins Pins) Match(thumbprint, subject string) bool {
	return slices.ContainsFunc(pins, func(pin Pin) bool {
		if pin.Thumbprint != "" {
			return pin.Thumbprint == thumbprint
		}
		return pin.Subject != "" && pin.Subject == subject
	})
}
