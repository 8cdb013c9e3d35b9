package onboarding

import (
	"crypto/ecdsa"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"
)

// TLCPRequests ask for the two certificates with which a partner would connect by TLCP.
type TLCPRequests struct {
	// These are PKCS#10.
	Signing    []byte `json:"signing"`
	Encryption []byte `json:"encryption"`

	// These are set by reading them.
	SigningKey    *ecdsa.PublicKey `json:"-"`
	EncryptionKey *ecdsa.PublicKey `json:"-"`
}

// PEM returns both, the signing one first, for a CA.
func (t *TLCPRequests) PEM() []byte {
	return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: csrLabel, Bytes: t.Signing}), pem.EncodeToMemory(&pem.Block{Type: csrLabel, Bytes: t.Encryption}))
}

func (t *TLCPRequests) check(app string) (err error) {
	if t.SigningKey, err = requestedSM2Key(t.Signing, app); err != nil {
		return err
	} else if t.EncryptionKey, err = requestedSM2Key(t.Encryption, app); err == nil && t.SigningKey.Equal(t.EncryptionKey) {
		return errors.New("its two certificate requests for TLCP have one key")
	}
	return err
}

func requestedSM2Key(der []byte, app string) (*ecdsa.PublicKey, error) {
	csr, err := smx509.ParseCertificateRequest(der)
	switch {
	case err != nil || csr.CheckSignature() != nil:
		return nil, errors.New("a certificate request for TLCP does not prove that its sender holds the key")
	case !sm2.IsSM2PublicKey(csr.PublicKey) || len(csr.Subject.Names) != 1 || csr.Subject.CommonName != app || hasAttributes(csr.RawTBSCertificateRequest):
		return nil, fmt.Errorf("a certificate request for TLCP must be for an SM2 key and CN=%s, and nothing more", app)
	}
	return csr.PublicKey.(*ecdsa.PublicKey), nil
}
