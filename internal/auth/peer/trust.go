package peer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

const (
	// maxKnown bounds the verified certificates that are remembered.
	maxKnown = 10000
	// maxSubject is in bytes. A refusal spells the subject out, which pkix does in quadratic time.
	maxSubject = 2048
)

// Trust is the CAs that vouch for clients, with SM2 or otherwise.
type Trust struct {
	// CRLs is nil if revocation is not checked.
	CRLs *CRLs

	roots, intermediates *smx509.CertPool

	mu    sync.RWMutex
	known map[string]*verified // by DER
}

// verified is what stays true of a certificate until it expires.
type verified struct {
	peer  Peer
	links []link // of all its chains
	signs bool
}

// NewTrust takes every CA in the clients' chains. One whose issuer is among
// them is an intermediate, which that issuer can revoke.
func NewTrust(authorities []*smx509.Certificate) (*Trust, error) {
	t := &Trust{roots: smx509.NewCertPool(), intermediates: smx509.NewCertPool(), known: map[string]*verified{}}
	for _, ca := range authorities {
		if !ca.IsCA {
			return nil, fmt.Errorf("%q is not a CA's certificate", keyfile.Subject(ca))
		}
		issued := func(by *smx509.Certificate) bool {
			return bytes.Equal(ca.RawIssuer, by.RawSubject) && !bytes.Equal(ca.RawSubject, by.RawSubject)
		}
		if slices.ContainsFunc(authorities, issued) {
			t.intermediates.AddCert(ca)
		} else {
			t.roots.AddCert(ca)
		}
	}
	return t, nil
}

// A use is what a client shows a certificate for. Only TLCP has one for encryption, and checks its key usage itself.
type use bool

const signing, encryption use = true, false

func (t *Trust) verifyFor(u use, der []byte, now time.Time) (Peer, error) {
	t.mu.RLock()
	v := t.known[string(der)]
	t.mu.RUnlock()
	if v == nil || now.After(v.peer.NotAfter) {
		var err error
		if v, err = t.verifyChains(der, now); err != nil {
			return Peer{}, fmt.Errorf("%w: %w", ErrBadCertificate, err)
		}
		t.remember(v)
	}
	if u == signing && !v.signs {
		return Peer{}, fmt.Errorf("%w: it is not for signing; of TLCP's pair, the signing certificate is needed", ErrBadCertificate)
	}
	if t.CRLs != nil {
		if err := t.CRLs.check(v.links, now); err != nil {
			return Peer{}, err
		}
	}
	return v.peer, nil
}

func (t *Trust) verifyChains(der []byte, now time.Time) (*verified, error) {
	leaf, err := smx509.ParseCertificate(bytes.Clone(der))
	switch {
	case err != nil:
		return nil, err
	case leaf.IsCA:
		return nil, errors.New("it is a CA's")
	case len(leaf.RawSubject) > maxSubject:
		return nil, fmt.Errorf("its subject has more than %d bytes", maxSubject)
	}
	chains, err := leaf.Verify(smx509.VerifyOptions{
		Roots: t.roots, Intermediates: t.intermediates, CurrentTime: now, KeyUsages: []smx509.ExtKeyUsage{smx509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, fmt.Errorf("%q: %w", keyfile.Subject(leaf), err)
	}
	peer := Peer{Certificate: leaf.Raw, Thumbprint: keyfile.Thumbprint(der), Subject: keyfile.Subject(leaf), NotAfter: leaf.NotAfter}
	for _, certificate := range slices.Concat(chains...) {
		if certificate.NotAfter.Before(peer.NotAfter) {
			peer.NotAfter = certificate.NotAfter
		}
	}
	return &verified{peer, linksOf(chains), leaf.KeyUsage == 0 || leaf.KeyUsage&smx509.KeyUsageDigitalSignature != 0}, nil
}

func (t *Trust) remember(v *verified) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.known) >= maxKnown {
		clear(t.known)
	}
	t.known[string(v.peer.Certificate)] = v
}
