package peer

import (
	"bytes"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// successorsAmong finds, for each CA's key, the certificates of its later keys: those with
// the same subject and issuer that start no earlier. After a rollover, EJBCA signs
// the list of all its certificates with the newest key alone.
func successorsAmong(authorities []*smx509.Certificate) map[issuer][]*smx509.Certificate {
	since := map[issuer]time.Time{} // a renewed certificate does not make its key newer
	for _, ca := range authorities {
		if first, seen := since[issuerOf(ca)]; !seen || ca.NotBefore.Before(first) {
			since[issuerOf(ca)] = ca.NotBefore
		}
	}
	successors := map[issuer][]*smx509.Certificate{}
	for _, ca := range authorities {
		for _, other := range authorities {
			old, next := issuerOf(ca), issuerOf(other)
			if old.name == next.name && old.key != next.key && bytes.Equal(ca.RawIssuer, other.RawIssuer) && !since[next].Before(since[old]) {
				successors[old] = append(successors[old], other)
			}
		}
	}
	return successors
}

// successor returns the longest-lived certificate of the key that signed a list, if that is a later key of the CA.
func (c *CRLs) successor(ca issuer, list *held) (signer *smx509.Certificate) {
	for _, next := range c.successors[ca] {
		if string(next.RawSubjectPublicKeyInfo) == list.signer.key && (signer == nil || next.NotAfter.After(signer.NotAfter)) {
			signer = next
		}
	}
	return signer
}

// inGoodStanding reports whether a successor is neither expired nor revoked. It needs the lock.
func (c *CRLs) inGoodStanding(ca *smx509.Certificate, now time.Time) bool {
	for _, list := range c.lists[string(ca.RawIssuer)] {
		if list.revoked[ca.SerialNumber.Text(16)] {
			return false
		}
	}
	return !now.After(ca.NotAfter)
}
