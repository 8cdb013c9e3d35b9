package register

import (
	"cmp"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// chooseProtocol takes TLCP where a given certificate is for it, where the gateway leaves the app no choice, and for a rotation of TLCP's keys.
func (s *keySet) chooseProtocol(channel config.Channel, required bool) error {
	offered := s.request.TLCP != nil
	switch {
	case s.certificates != nil && !required && channel.Certificate != nil, s.certificates != nil && channel.Terminator != nil:
		s.overTLCP = slices.ContainsFunc(s.certificates, func(c *smx509.Certificate) bool { return !c.IsCA && sm2.IsSM2PublicKey(c.PublicKey) })
	case channel.TLCP != nil && channel.Terminator == nil:
		s.overTLCP = required || channel.Certificate == nil || offered && s.request.Replaces.PublicKey != nil
	}
	switch {
	case s.overTLCP && channel.TLCP == nil && channel.Terminator == nil:
		return fmt.Errorf("%s has SM2 certificates, and the gateway has no channel.tlcp", s.given.Certificate)
	case s.overTLCP && !offered:
		return errors.New(`the partner must connect by TLCP, and its request has no keys for that; it needs a new folder from this version's "qifeng partner init"`)
	}
	return nil
}

// sortPair takes the given certificates in any order. The encryption key may be another than the request's, since many CAs make it themselves.
func (s *keySet) sortPair(roots onboarding.Chain) error {
	var signing, encryption *smx509.Certificate
	var authorities []*smx509.Certificate
	for _, c := range s.certificates {
		switch {
		case c.IsCA:
			authorities = append(authorities, c)
		case s.request.TLCP.SigningKey.Equal(c.PublicKey):
			signing = c
		default:
			encryption = c
		}
	}
	if signing == nil || encryption == nil {
		return fmt.Errorf("%s must hold a signing certificate for the request's TLCP key, and an encryption certificate", s.given.Certificate)
	}
	above := onboarding.ChainOf(authorities)
	s.chain, s.encryptionChain = append(onboarding.Chain{signing.Raw}, above...), append(onboarding.Chain{encryption.Raw}, above...)
	if err := cmp.Or(tlcp.CheckCertificates(signing, encryption), verifyClient(s.chain, roots), verifyClient(s.encryptionChain, roots)); err != nil {
		return fmt.Errorf("the gateway would refuse the partner's certificates: %w", err)
	}
	return nil
}

// issuePair is issue for TLCP. It leaves out basicConstraints, which GmSSL refuses in a leaf.
func issuePair(request *onboarding.Request, authorities []*smx509.Certificate, keyFile string) (pair []*smx509.Certificate, _ error) {
	ca, key, err := findSM2Authority(authorities, keyFile)
	if err != nil {
		return nil, err
	}
	const encrypting = smx509.KeyUsageKeyEncipherment | smx509.KeyUsageDataEncipherment | smx509.KeyUsageKeyAgreement
	for usage, public := range map[smx509.KeyUsage]any{smx509.KeyUsageDigitalSignature: request.TLCP.SigningKey, encrypting: request.TLCP.EncryptionKey} {
		now := time.Now()
		der, err := smx509.CreateCertificate(rand.Reader, &smx509.Certificate{
			Subject: pkix.Name{CommonName: request.App}, NotBefore: now.Add(-time.Hour), NotAfter: now.Add(min(certificateLifetime, ca.NotAfter.Sub(now))),
			KeyUsage: usage, ExtKeyUsage: []smx509.ExtKeyUsage{smx509.ExtKeyUsageClientAuth},
		}, ca, public, key)
		if err != nil {
			return nil, err
		}
		certificate, err := smx509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		pair = append(pair, certificate)
	}
	return pair, nil
}

// findSM2Authority looks at each key in the file, which may have the TLS CA's too.
func findSM2Authority(authorities []*smx509.Certificate, keyFile string) (*smx509.Certificate, *sm2.PrivateKey, error) {
	text, err := textfile.ReadPEM(keyFile)
	if err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, err := keyfile.ParsePrivate(pem.EncodeToMemory(block), "")
		for _, ca := range authorities {
			if err == nil && key.PublicKey.Equal(ca.PublicKey) {
				return ca, key, nil
			}
		}
	}
	return nil, nil, errors.New(keyFile + " is not the unencrypted SM2 key of a CA in channel.clients.ca")
}

// describeTLCP is describeChannel's part for a partner that connects by TLCP.
func (s *keySet) describeTLCP(c *change, channel config.Channel, host string, r *onboarding.Reply) error {
	beside := filepath.Join(filepath.Dir(c.resolve(c.Text(config.Path{"channel", "tlcp", "signing", "certificate"}))), "tlcp-ca.pem")
	if s.given.ServerCA == "" && (channel.TLCP == nil || missing(beside)) {
		return errors.New("the partner needs the CA of the TLCP certificates that it will be shown; name it with --server-ca")
	}
	roots, err := keyfile.Certificates(cmp.Or(s.given.ServerCA, beside))
	if err != nil {
		return err
	}
	if r.TLCP, r.ServerCA, r.EncryptionCertificate = true, onboarding.ChainOf(roots), s.encryptionChain; channel.Terminator != nil {
		return nil
	} else if channel.TLCP.Sign.Chain == nil {
		return fmt.Errorf("the reply needs channel.tlcp.signing.certificate:\n%w", c.lacking)
	}
	if err := verify(onboarding.ChainOf(channel.TLCP.Sign.Chain), r.ServerCA, smx509.VerifyOptions{DNSName: host}); err != nil {
		return fmt.Errorf("the partner could not verify channel.tlcp.signing.certificate for %s: %w; --server-ca names the CA that issued it", host, err)
	}
	return nil
}
