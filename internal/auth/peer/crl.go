package peer

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// A crl is a verified list.
type crl struct {
	signer                 issuer
	subject                string // the signer's, for people
	scope                  scope
	thisUpdate, nextUpdate time.Time
	number                 *big.Int        // nil if it has none
	revoked                map[string]bool // by serial number
}

// An issuer is a CA's name and key, which its renewed certificates share.
type issuer struct{ name, key string }

func issuerOf(ca *smx509.Certificate) issuer {
	return issuer{string(ca.RawSubject), string(ca.RawSubjectPublicKeyInfo)}
}

func parseCRL(der []byte, authorities []*smx509.Certificate) (*crl, error) {
	list, err := smx509.ParseRevocationList(der)
	if err != nil {
		return nil, fmt.Errorf("a version 2 CRL is expected: %w", err)
	}
	signer := slices.IndexFunc(authorities, func(ca *smx509.Certificate) bool {
		return bytes.Equal(ca.RawSubject, list.RawIssuer) && list.CheckSignatureFrom(ca) == nil
	})
	if signer < 0 {
		return nil, fmt.Errorf("the CRL of %q is not signed by any of the CAs", list.Issuer)
	}
	if list.NextUpdate.IsZero() {
		return nil, errors.New("the CRL has no next update, so it could never be found stale")
	}
	parsed := &crl{
		signer: issuerOf(authorities[signer]), subject: keyfile.Subject(authorities[signer]),
		thisUpdate: list.ThisUpdate, nextUpdate: list.NextUpdate, number: list.Number, revoked: map[string]bool{},
	}
	// What narrows a list counts even if it is not marked critical, which EJBCA leaves to its operator.
	for _, extension := range list.Extensions {
		switch {
		case extension.Id.Equal(oidIssuingDistributionPoint):
			parsed.scope, err = parseScope(extension.Value)
		case extension.Id.Equal(oidDeltaCRLIndicator):
			err = errors.New("the CRL is a delta; a CA's complete list is needed")
		case extension.Critical:
			err = fmt.Errorf("the CRL has the unknown critical extension %s", extension.Id)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, entry := range list.RevokedCertificateEntries {
		parsed.revoked[entry.SerialNumber.Text(16)] = true
		for _, extension := range entry.Extensions {
			if extension.Critical {
				return nil, fmt.Errorf("an entry of the CRL has the unknown critical extension %s", extension.Id)
			}
		}
	}
	return parsed, nil
}

// sameSeries reports whether one of two lists is a later issue of the other.
func (c *crl) sameSeries(other *crl) bool {
	return c.signer == other.signer && c.scope.equal(other.scope)
}

func (c *crl) olderThan(other *crl) bool {
	if c.number != nil && other.number != nil && c.thisUpdate.Equal(other.thisUpdate) {
		return c.number.Cmp(other.number) < 0
	}
	return c.thisUpdate.Before(other.thisUpdate)
}

func (c *crl) checkFresh(now time.Time) error {
	if now.After(c.nextUpdate) {
		return fmt.Errorf("%w: that of %q was due at %s", ErrStaleCRL, c.subject, stamp(c.nextUpdate))
	}
	return nil
}
