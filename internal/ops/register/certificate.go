package register

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

const certificateLifetime = 365 * 24 * time.Hour

// beside returns the file whose name is another's with a new ending, or "" if there is none.
func (c *change) beside(at config.Path, ending string) string {
	file := c.resolve(c.Text(at))
	if file = strings.TrimSuffix(file, filepath.Ext(file)) + ending; c.Text(at) == "" || missing(file) {
		return ""
	}
	return file
}

// certify sees to it that a request has a certificate which the gateway will accept, if that asks for one.
func (s *keySet) certify(c *change, requiresTLCP bool) (err error) {
	clients := c.gateway.Channel.Clients
	if s.request == nil {
		return nil
	} else if err := s.chooseProtocol(c.gateway.Channel, requiresTLCP); err != nil || clients == nil {
		return err
	} else if clients.Authorities == nil {
		return fmt.Errorf("the partner's certificate needs channel.clients.ca:\n%w", c.lacking)
	}
	switch caKey := cmp.Or(s.given.CAKey, c.beside(config.Path{"channel", "clients", "ca"}, ".key.pem")); {
	case s.chain != nil:
	case caKey != "" && s.overTLCP:
		if s.certificates, err = issuePair(s.request, clients.Authorities, caKey); err != nil {
			return err
		}
		c.say("Issued its two TLCP certificates with %s.", caKey)
	case caKey != "":
		if s.chain, err = issue(s.request, clients.Authorities, caKey); err != nil {
			return err
		}
		c.say("Issued its certificate with %s.", caKey)
	case clients.Optional:
		return nil
	case s.overTLCP:
		return fmt.Errorf("the partner needs two client certificates: have your CA sign these requests, the first for signing and the second for encryption, "+
			"and give both results in one file as --certificate, or else give --ca-key\n%s", s.request.TLCP.PEM())
	default:
		return fmt.Errorf("the partner needs a client certificate: have your CA sign the certificate request in %s, and give the result as --certificate, or else give --ca-key", s.given.Request)
	}
	roots := onboarding.ChainOf(clients.Authorities)
	if s.overTLCP {
		return s.sortPair(roots)
	} else if !s.chain.IsFor(s.request.TLSKey) {
		return fmt.Errorf("%s is for another key than the one in the request", s.given.Certificate)
	} else if err := verifyClient(s.chain, roots); err != nil {
		return fmt.Errorf("the gateway would refuse the partner's certificate: %w", err)
	}
	return nil
}

// issue takes nothing from the request but its key and its app's ID.
func issue(request *onboarding.Request, authorities []*smx509.Certificate, keyFile string) (onboarding.Chain, error) {
	key, err := textfile.ReadPEM(keyFile)
	if err != nil {
		return nil, err
	}
	for _, authority := range authorities {
		ca, err := tls.X509KeyPair(onboarding.Chain{authority.Raw}.PEM(), key)
		if err != nil {
			continue
		}
		now := time.Now()
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
			Subject: pkix.Name{CommonName: request.App}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(min(certificateLifetime, ca.Leaf.NotAfter.Sub(now))),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true,
		}, ca.Leaf, request.TLSKey, ca.PrivateKey)
		return onboarding.Chain{der}, err
	}
	return nil, errors.New(keyFile + " is not the unencrypted RSA or ECDSA key of a CA in channel.clients.ca")
}

func verifyClient(chain, roots onboarding.Chain) error {
	return verify(chain, roots, smx509.VerifyOptions{KeyUsages: []smx509.ExtKeyUsage{smx509.ExtKeyUsageClientAuth}})
}

// verify holds a chain to some roots, or without any, to the system's.
func verify(chain, roots onboarding.Chain, options smx509.VerifyOptions) error {
	leaf, err := smx509.ParseCertificate(chain[0])
	if err != nil {
		return err
	}
	options.Intermediates = smx509.NewCertPool()
	options.Intermediates.AppendCertsFromPEM(chain[1:].PEM())
	if roots != nil {
		options.Roots = smx509.NewCertPool()
		options.Roots.AppendCertsFromPEM(roots.PEM())
	}
	_, err = leaf.Verify(options)
	return err
}
