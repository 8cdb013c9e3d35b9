package peer

import (
	"bytes"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// SecretHeader carries the secret of a terminator that has one.
const SecretHeader = "X-Terminator-Secret"

// A Terminator reports on the partners whose TLS or TLCP it ends.
type Terminator settings.Terminator

// report returns the client's address and, if it had one, its unverified certificate.
func (t *Terminator) report(a Arrival) (netip.Addr, []byte, error) {
	if err := t.authenticate(a); err != nil {
		return netip.Addr{}, nil, err
	}
	// Of two values, one is the client's own.
	addresses, certificates := a.Header.Values(t.AddressHeader), a.Header.Values(t.CertificateHeader)
	if len(addresses) != 1 || len(certificates) > 1 {
		return netip.Addr{}, nil, fmt.Errorf("%w: %s must come once, and %s at most once", ErrBadReport, t.AddressHeader, t.CertificateHeader)
	}
	address, err := netip.ParseAddr(addresses[0])
	if err != nil || address.Zone() != "" {
		return netip.Addr{}, nil, fmt.Errorf("%w: %s is not one IP address", ErrBadReport, t.AddressHeader)
	}
	if len(certificates) == 0 || len(certificates[0]) == 0 {
		return address, nil, nil
	}
	certificate, err := decodeReported(certificates[0])
	if err != nil || len(certificate) == 0 {
		return netip.Addr{}, nil, fmt.Errorf("%w: %s is not one certificate in escaped PEM or base64", ErrBadReport, t.CertificateHeader)
	}
	return address, certificate, nil
}

func (t *Terminator) authenticate(a Arrival) error {
	if t.Secret != "" {
		shown := a.Header.Values(SecretHeader)
		if len(shown) != 1 || subtle.ConstantTimeCompare([]byte(shown[0]), []byte(t.Secret)) != 1 {
			return fmt.Errorf("%w: %s is missing, repeated or wrong", ErrNotTerminator, SecretHeader)
		}
		if len(t.Certificates) == 0 {
			return nil
		}
	}
	return t.checkCertificate(a.Certificate)
}

func (t *Terminator) checkCertificate(der []byte) error {
	now := time.Now()
	for _, known := range t.Certificates {
		if !bytes.Equal(known.Raw, der) {
			continue
		}
		if now.Before(known.NotBefore) || now.After(known.NotAfter) {
			return fmt.Errorf("%w: its certificate is valid from %s to %s", ErrNotTerminator, stamp(known.NotBefore), stamp(known.NotAfter))
		}
		return nil
	}
	return fmt.Errorf("%w: the connection's certificate is not a terminator's", ErrNotTerminator)
}

// armour is what terminators put around base64: PEM's lines, or RFC 9440's colons.
var armour = strings.NewReplacer("-----BEGIN CERTIFICATE-----", "", "-----END CERTIFICATE-----", "", " ", "", "\t", "", ":", "")

// decodeReported leaves two certificates in one value for the DER parser to refuse.
func decodeReported(value string) ([]byte, error) {
	text, err := url.PathUnescape(value)
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(armour.Replace(text))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
