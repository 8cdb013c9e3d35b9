// Package devca makes certificate authorities and certificates for tests and
// trials. Its keys are unprotected, and it panics on what cannot go wrong.
package devca

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

const lifetime = 365 * 24 * time.Hour

// An Identity is a certificate and its key.
type Identity struct {
	Certificate *smx509.Certificate
	Key         crypto.Signer
}

// A CA issues certificates with keys of its own kind.
type CA struct {
	Identity
	newKey    func() crypto.Signer
	crlNumber atomic.Int64
}

// A Change alters a certificate before it is signed.
type Change func(*smx509.Certificate)

// New returns a root with a P-256 key.
func New(name string) *CA {
	return newCA(name, nil, func() crypto.Signer { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) })
}

// Resume returns the CA that New made and Write saved.
func Resume(saved tls.Certificate) *CA {
	ca := New("")
	ca.Identity = Identity{must(smx509.ParseCertificate(saved.Certificate[0])), saved.PrivateKey.(crypto.Signer)}
	return ca
}

// NewSM2 returns a root with an SM2 key, which crypto/tls cannot use.
func NewSM2(name string) *CA {
	return newCA(name, nil, func() crypto.Signer { return must(sm2.GenerateKey(rand.Reader)) })
}

// Intermediate returns a CA below this one.
func (ca *CA) Intermediate(name string, changes ...Change) *CA {
	return newCA(name, &ca.Identity, ca.newKey, changes...)
}

func newCA(name string, parent *Identity, newKey func() crypto.Signer, changes ...Change) *CA {
	template := &smx509.Certificate{IsCA: true, KeyUsage: smx509.KeyUsageCertSign | smx509.KeyUsageCRLSign}
	return &CA{Identity: *issue(name, template, newKey(), parent, changes), newKey: newKey}
}

// Client returns a client's certificate, with the subject CN=name.
func (ca *CA) Client(name string, changes ...Change) *Identity {
	template := &smx509.Certificate{KeyUsage: smx509.KeyUsageDigitalSignature, ExtKeyUsage: []smx509.ExtKeyUsage{smx509.ExtKeyUsageClientAuth}}
	return issue(name, template, ca.newKey(), &ca.Identity, changes)
}

// Server returns a server's certificate for host names and IP addresses.
func (ca *CA) Server(host string, more ...string) *Identity { return ca.server(host, more, nil) }

func (ca *CA) server(host string, more []string, changes []Change) *Identity {
	template := &smx509.Certificate{KeyUsage: smx509.KeyUsageDigitalSignature, ExtKeyUsage: []smx509.ExtKeyUsage{smx509.ExtKeyUsageServerAuth}}
	for _, name := range append([]string{host}, more...) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return issue(host, template, ca.newKey(), &ca.Identity, changes)
}

// Until sets when a certificate expires.
func Until(notAfter time.Time) Change { return func(c *smx509.Certificate) { c.NotAfter = notAfter } }

func issue(name string, template *smx509.Certificate, key crypto.Signer, parent *Identity, changes []Change) *Identity {
	template.Subject, template.BasicConstraintsValid = pkix.Name{CommonName: name}, true
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(lifetime)
	for _, change := range changes {
		change(template)
	}
	parent = cmp.Or(parent, &Identity{template, key})
	der := must(smx509.CreateCertificate(rand.Reader, template, parent.Certificate, key.Public(), parent.Key))
	return &Identity{must(smx509.ParseCertificate(der)), key}
}

// CRL returns a revocation list in PEM, newer than any before it.
func (ca *CA) CRL(nextUpdate time.Time, revoked ...*Identity) []byte {
	list := &smx509.RevocationList{Number: big.NewInt(ca.crlNumber.Add(1)), ThisUpdate: ca.Certificate.NotBefore, NextUpdate: nextUpdate}
	for _, id := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			smx509.RevocationListEntry{SerialNumber: id.Certificate.SerialNumber, RevocationTime: time.Now()})
	}
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: must(smx509.CreateRevocationList(rand.Reader, list, ca.Certificate, ca.Key))})
}

// Pool returns a pool that trusts this CA alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(ca.Certificate.Raw)))
	return pool
}

// TLS returns the identity as crypto/tls takes it.
func (id *Identity) TLS() []tls.Certificate {
	return []tls.Certificate{{Certificate: [][]byte{id.Certificate.Raw}, PrivateKey: id.Key}}
}

// PEM returns the certificate.
func (id *Identity) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw})
}

// KeyPEM returns the private key.
func (id *Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(smx509.MarshalPKCS8PrivateKey(id.Key))})
}

// Write writes the certificate to stem.pem, and the key to stem.key.pem.
func (id *Identity) Write(stem string) error {
	return errors.Join(os.WriteFile(stem+".pem", id.PEM(), 0o644), os.WriteFile(stem+".key.pem", id.KeyPEM(), 0o600))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
