package tlcp

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

const (
	// maxCertificates bounds what a peer may send: its pair, and the CAs above them.
	maxCertificates = 12
	// maxRSABits is as in crypto/tls. Verifying with a made-up CA's key could otherwise take seconds.
	maxRSABits = 8192
	// An error may spell out an untrusted certificate's subject or IP addresses, which the libraries do in quadratic time.
	maxSubject, maxAddresses = 2048, 256
)

var (
	errCannotSign    = errors.New("the signing certificate has no key that can sign")
	errCannotDecrypt = errors.New("the encryption certificate has no key that can decrypt")
)

// A Certificate is one of a side's two, with its private key.
type Certificate struct {
	// Chain is the certificate, and then any CAs that the peer needs to reach its root.
	Chain []*smx509.Certificate
	// Key is an *sm2.PrivateKey, or stands for one in a device. For signing, that is a crypto.Signer that takes
	// a whole message under sm2.DefaultSM2SignerOpts, and returns DER. For encryption it is a crypto.Decrypter
	// that takes C1C3C2, and it serves the ECDHE suites only if it is also an Agreer.
	Key crypto.PrivateKey
}

// CheckPair says what is wrong with a side's certificates and keys, if anything. It verifies no chain.
func CheckPair(sign, encrypt Certificate) error {
	if len(sign.Chain) == 0 || len(encrypt.Chain) == 0 {
		return errors.New("TLCP needs both a signing and an encryption certificate")
	}
	if err := CheckCertificates(sign.Chain[0], encrypt.Chain[0]); err != nil {
		return err
	}
	signer, signs := sign.Key.(crypto.Signer)
	decrypter, decrypts := encrypt.Key.(crypto.Decrypter)
	switch signing, encrypting := keyOf(sign.Chain[0]), keyOf(encrypt.Chain[0]); {
	case !signs:
		return errCannotSign
	case !decrypts:
		return errCannotDecrypt
	case signing.Equal(signer.Public()) && encrypting.Equal(decrypter.Public()):
		return nil
	case signing.Equal(decrypter.Public()) && encrypting.Equal(signer.Public()):
		return errors.New("the signing and encryption keys are swapped")
	case !signing.Equal(signer.Public()):
		return errors.New("the signing key is not that of the signing certificate")
	}
	return errors.New("the encryption key is not that of the encryption certificate")
}

// CheckCertificates is the part of CheckPair that needs no private key. With a nil encrypt, it checks sign alone.
func CheckCertificates(sign, encrypt *smx509.Certificate) error {
	const signing = smx509.KeyUsageDigitalSignature
	const encrypting = smx509.KeyUsageKeyEncipherment | smx509.KeyUsageDataEncipherment | smx509.KeyUsageKeyAgreement
	allows := func(c *smx509.Certificate, usage smx509.KeyUsage) bool {
		return c.KeyUsage == 0 || c.KeyUsage&usage != 0
	}
	switch {
	case !sm2.IsSM2PublicKey(sign.PublicKey):
		return errors.New("the signing certificate's key is not SM2")
	case encrypt != nil && !allows(sign, signing) && allows(sign, encrypting) && allows(encrypt, signing):
		return errors.New("the signing and encryption certificates are swapped")
	case !allows(sign, signing):
		return errors.New("the signing certificate has a wrong key usage: it lacks digitalSignature")
	case encrypt == nil:
		return nil
	case !sm2.IsSM2PublicKey(encrypt.PublicKey):
		return errors.New("the encryption certificate's key is not SM2")
	case !allows(encrypt, encrypting):
		return errors.New("the encryption certificate has a wrong key usage: it lacks keyEncipherment, dataEncipherment and keyAgreement")
	case !sameSubject(sign, encrypt):
		return fmt.Errorf("the signing and encryption certificates have different subjects, %q and %q", wholeSubject(sign), wholeSubject(encrypt))
	}
	return nil
}

// sameSubject lets the strings' encodings differ.
func sameSubject(a, b *smx509.Certificate) bool {
	return reflect.DeepEqual(a.Subject.Names, b.Subject.Names)
}

// wholeSubject prints even an attribute that is repeated.
func wholeSubject(c *smx509.Certificate) pkix.Name { return pkix.Name{ExtraNames: c.Subject.Names} }

// keyOf is for a certificate that has passed CheckCertificates.
func keyOf(c *smx509.Certificate) *ecdsa.PublicKey { return c.PublicKey.(*ecdsa.PublicKey) }

func (c *Config) hasPair() bool { return len(c.Sign.Chain) > 0 && len(c.Encrypt.Chain) > 0 }

// certificates returns this side's in the order of the wire: signing, encryption, and each CA once.
func (c *Config) certificates(both bool) (list certificateList) {
	if !c.hasPair() {
		return nil
	}
	sent := c.Sign.Chain
	if both {
		sent = slices.Concat(sent[:1], c.Encrypt.Chain[:1], sent[1:], c.Encrypt.Chain[1:])
	}
	for i, certificate := range sent {
		if i < 2 || !slices.ContainsFunc(sent[:i], certificate.Equal) {
			list = append(list, certificate.Raw)
		}
	}
	return list
}

// takeCertificates sorts and checks those of the peer. Some peers send the encryption certificate after the CAs.
func (s *ConnectionState) takeCertificates(list certificateList, needsBoth bool) error {
	if len(list) == 0 {
		return refuse(alertBadCertificate, "the peer sent no certificate")
	} else if len(list) > maxCertificates {
		return refuse(alertBadCertificate, "the peer sent more than %d certificates", maxCertificates)
	}
	for i, der := range list {
		switch certificate, err := smx509.ParseCertificate(slices.Clone(der)); { // a part would keep the whole transcript
		case err != nil:
			return refuse(alertBadCertificate, "the peer's certificate %d cannot be read: %w", i+1, err)
		case rsaBits(certificate) > maxRSABits:
			return refuse(alertBadCertificate, "the peer's certificate %d has an RSA key of more than %d bits", i+1, maxRSABits)
		case len(certificate.RawSubject) > maxSubject || len(certificate.IPAddresses) > maxAddresses:
			return refuse(alertBadCertificate, "the peer's certificate %d has a subject of more than %d bytes, or more than %d IP addresses", i+1, maxSubject, maxAddresses)
		case i == 0:
			s.PeerSign = certificate
		case s.PeerEncrypt == nil && (!certificate.IsCA || sameSubject(certificate, s.PeerSign)):
			s.PeerEncrypt = certificate
		default:
			s.PeerIntermediates = append(s.PeerIntermediates, certificate)
		}
	}
	if err := CheckCertificates(s.PeerSign, s.PeerEncrypt); err != nil {
		return refuse(alertUnsupportedCertificate, "the peer's certificates: %w", err)
	} else if needsBoth && s.PeerEncrypt == nil {
		return refuse(alertBadCertificate, "the peer sent no encryption certificate, which %v needs", s.CipherSuite)
	}
	return nil
}

func rsaBits(c *smx509.Certificate) int {
	if key, ok := c.PublicKey.(*rsa.PublicKey); ok {
		return key.N.BitLen()
	}
	return 0
}

// verifyChains looks for a name in the encryption certificate only if it has no subject to tie it to the other.
func (s *ConnectionState) verifyChains(options smx509.VerifyOptions) (err error) {
	options.Intermediates = smx509.NewCertPool()
	for _, ca := range s.PeerIntermediates {
		options.Intermediates.AddCert(ca)
	}
	if s.VerifiedChains, err = s.PeerSign.Verify(options); err != nil {
		return untrusted("signing", err)
	}
	if len(s.PeerSign.Subject.Names) > 0 {
		options.DNSName = ""
	}
	if s.PeerEncrypt != nil {
		if s.VerifiedEncryptChains, err = s.PeerEncrypt.Verify(options); err != nil {
			return untrusted("encryption", err)
		}
	}
	return nil
}

func untrusted(which string, err error) error {
	alert, hint := alertBadCertificate, ""
	if invalid, ok := errors.AsType[smx509.CertificateInvalidError](err); ok && invalid.Reason == smx509.Expired {
		alert = alertCertificateExpired
	} else if _, ok := errors.AsType[smx509.UnknownAuthorityError](err); ok {
		alert = alertUnknownCA
	}
	if strings.Contains(err.Error(), "SM2 verification failure") { // smx509 has no other way to tell
		hint = "; its CA has another key, or signed under another SM2 ID than " + defaultID
	}
	return refuse(alert, "the peer's %s certificate: %w%s", which, err, hint)
}
