package peer

import (
	"crypto/sha256"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"slices"

	"github.com/emmansun/gmsm/smx509"
)

// A Pin names one certificate by its thumbprint, or else all with a subject.
type Pin struct{ Thumbprint, Subject string }

// Pins tie certificates to an app.
type Pins []Pin

// Match reports whether the peer has one of the certificates.
func (pins Pins) Match(peer Peer) bool {
	return slices.ContainsFunc(pins, func(pin Pin) bool {
		if pin.Thumbprint != "" {
			return pin.Thumbprint == peer.Thumbprint
		}
		return pin.Subject != "" && pin.Subject == peer.Subject
	})
}

// Thumbprint returns RFC 8705's x5t#S256.
func Thumbprint(der []byte) string {
	digest := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

// Subject returns a certificate's whole subject, or "" if it has none.
// pkix.Name would reorder it and drop a repeated attribute.
func Subject(certificate *smx509.Certificate) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(certificate.RawSubject, &name); err != nil {
		return ""
	}
	return name.String()
}
