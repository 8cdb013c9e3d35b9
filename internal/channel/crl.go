package channel

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// A crl is one CA's verified list.
type crl struct {
	thisUpdate, nextUpdate time.Time
	number                 *big.Int        // nil if it has none
	revoked                map[string]bool // by serial number
}

// An issuer is a CA's name and key, which its renewed certificates share.
type issuer struct{ name, key string }

func issuerOf(ca *smx509.Certificate) issuer {
	return issuer{string(ca.RawSubject), string(ca.RawSubjectPublicKeyInfo)}
}

func parseCRL(der []byte, authorities []*smx509.Certificate) (issuer, *crl, error) {
	list, err := smx509.ParseRevocationList(der)
	if err != nil {
		return issuer{}, nil, fmt.Errorf("a version 2 CRL is expected: %w", err)
	}
	signer := slices.IndexFunc(authorities, func(ca *smx509.Certificate) bool {
		return bytes.Equal(ca.RawSubject, list.RawIssuer) && list.CheckSignatureFrom(ca) == nil
	})
	if signer < 0 {
		return issuer{}, nil, fmt.Errorf("the CRL of %q is not signed by any of the CAs", list.Issuer)
	}
	if list.NextUpdate.IsZero() {
		return issuer{}, nil, errors.New("the CRL has no next update, so it could never be found stale")
	}
	parsed := &crl{list.ThisUpdate, list.NextUpdate, list.Number, map[string]bool{}}
	extensions := slices.Clone(list.Extensions)
	for _, entry := range list.RevokedCertificateEntries {
		parsed.revoked[entry.SerialNumber.Text(16)] = true
		extensions = append(extensions, entry.Extensions...)
	}
	// Delta, partitioned and indirect lists are marked so. Absence from one proves nothing.
	for _, extension := range extensions {
		if extension.Critical {
			return issuer{}, nil, fmt.Errorf("the CRL has the critical extension %s; a CA's complete list is needed", extension.Id)
		}
	}
	return issuerOf(authorities[signer]), parsed, nil
}

func (c *crl) olderThan(other *crl) bool {
	if c.number != nil && other.number != nil && c.thisUpdate.Equal(other.thisUpdate) {
		return c.number.Cmp(other.number) < 0
	}
	return c.thisUpdate.Before(other.thisUpdate)
}
