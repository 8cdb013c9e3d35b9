package devca

import (
	"errors"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// A Pair is one side's two certificates in TLCP.
type Pair struct{ Signing, Encryption *Identity }

// unconstrained leaves out basicConstraints, which GmSSL refuses in a leaf.
func unconstrained(c *smx509.Certificate) { c.BasicConstraintsValid = false }

func forEncryption(c *smx509.Certificate) {
	c.KeyUsage = smx509.KeyUsageKeyEncipherment | smx509.KeyUsageDataEncipherment | smx509.KeyUsageKeyAgreement
}

// ClientPair is Client for TLCP, from a CA that NewSM2 made.
func (ca *CA) ClientPair(name string, changes ...Change) Pair {
	changes = append([]Change{unconstrained}, changes...)
	return Pair{ca.Client(name, changes...), ca.Client(name, append(changes, forEncryption)...)}
}

// ServerPair is Server for TLCP.
func (ca *CA) ServerPair(host string, more ...string) Pair {
	return Pair{ca.server(host, more, []Change{unconstrained}), ca.server(host, more, []Change{unconstrained, forEncryption})}
}

// Write writes the two as stem-sign and stem-enc.
func (p Pair) Write(stem string) error {
	return errors.Join(p.Signing.Write(stem+"-sign"), p.Encryption.Write(stem+"-enc"))
}

// TLCP returns the config of a side that shows a pair, unless that is zero, and trusts this CA.
func (ca *CA) TLCP(p Pair) *tlcp.Config {
	roots := smx509.NewCertPool()
	roots.AddCert(ca.Certificate)
	config := &tlcp.Config{RootCAs: roots, ClientCAs: roots}
	if p != (Pair{}) {
		config.Sign = tlcp.Certificate{Chain: []*smx509.Certificate{p.Signing.Certificate}, Key: p.Signing.Key}
		config.Encrypt = tlcp.Certificate{Chain: []*smx509.Certificate{p.Encryption.Certificate}, Key: p.Encryption.Key}
	}
	return config
}
