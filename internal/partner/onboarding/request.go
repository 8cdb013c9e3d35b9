package onboarding

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// A Request asks a bank to register an app's keys.
type Request struct {
	App           string `json:"app"`
	SigningKey    Key    `json:"signing_key"`
	EncryptionKey Key    `json:"encryption_key"`
	// These two are the partner's word, which no file can prove.
	SigningInDevice    bool `json:"signing_in_device"`
	EncryptionInDevice bool `json:"encryption_in_device"`
	// CertificateRequest is PKCS#10, for the TLS key.
	CertificateRequest []byte `json:"certificate_request"`
	// TLCP is left out when a partner that does not speak it rotates its keys.
	TLCP *TLCPRequests `json:"tlcp,omitempty"`
	// Replaces is the signing key in use, if this is a rotation.
	Replaces Key `json:"replaces,omitzero"`

	// These are set by reading or encoding it.
	Fingerprint Fingerprint      `json:"-"`
	TLSKey      *ecdsa.PublicKey `json:"-"`
}

const csrLabel = "CERTIFICATE REQUEST"

// InHardware reports whether the partner says that both keys are.
func (r *Request) InHardware() bool { return r.SigningInDevice && r.EncryptionInDevice }

// provers are the keys that sign the request. A device lets an encryption key do nothing but decrypt.
func (r *Request) provers() map[string]Key {
	keys := map[string]Key{"signing_key": r.SigningKey}
	if !r.EncryptionInDevice {
		keys["encryption_key"] = r.EncryptionKey
	}
	if r.Replaces.PublicKey != nil {
		keys["replaces"] = r.Replaces
	}
	return keys
}

// Encode returns the file, signed by those of the signers that it names. The certificate
// request follows in a block of its own, so that a CA's tools can read the file as it is.
func (r *Request) Encode(signers ...crypto.Signer) ([]byte, error) {
	w, err := requestKind.wrap(r)
	if err != nil {
		return nil, err
	}
	w.Proofs, r.Fingerprint = map[string][]byte{}, w.fingerprint()
	for name, key := range r.provers() {
		for _, signer := range signers {
			if !key.Point().Equal(signer.Public()) {
				continue
			}
			signature, err := envelope.Sign(signer, requestKind.message(w.Body))
			if err != nil {
				return nil, err
			}
			w.Proofs[name] = signature[:]
		}
	}
	text, err := requestKind.encode(w)
	return append(text, pem.EncodeToMemory(&pem.Block{Type: csrLabel, Bytes: r.CertificateRequest})...), err
}

// ReadRequest returns only a request whose sender has shown that it holds the keys.
func ReadRequest(path string) (*Request, error) {
	r := new(Request)
	w, text, err := requestKind.read(path, r)
	if err != nil {
		return nil, err
	}
	if err := r.check(w); err != nil {
		return nil, damaged(path, err)
	}
	if copies, err := keyfile.DecodePEM(path, text, csrLabel); err != nil || len(copies) != 1 || !bytes.Equal(copies[0], r.CertificateRequest) {
		return nil, damaged(path, errors.New("the certificate request at its end is missing or changed"))
	}
	if bytes.Count(text, []byte("-----BEGIN")) != 2 { // a CA's tools may take it for the certificate request
		return nil, damaged(path, errors.New("a PEM block was added to it"))
	}
	r.Fingerprint = w.fingerprint()
	return r, nil
}

func (r *Request) check(w wrapper) error {
	switch {
	case !envelope.ValidAppID(r.App):
		return errors.New("its app ID is not 1 to 64 letters, digits, dots, underscores or hyphens")
	case r.SigningKey.PublicKey == nil || r.EncryptionKey.PublicKey == nil || r.SigningKey.ID() == r.EncryptionKey.ID():
		return errors.New("it needs one key to sign and another to decrypt")
	}
	for name, key := range r.provers() {
		if proof := w.Proofs[name]; len(proof) != len(envelope.Signature{}) || !key.Verify(requestKind.message(w.Body), envelope.Signature(proof)) {
			return fmt.Errorf("it does not prove that its sender holds key %s (%s)", key.ID(), name)
		}
	}
	csr, err := x509.ParseCertificateRequest(r.CertificateRequest)
	if err != nil || csr.CheckSignature() != nil {
		return errors.New("its certificate request does not prove that its sender holds the TLS key")
	}
	// A CA may copy whatever it is asked for, such as another's name or the right to issue certificates.
	if r.TLSKey, _ = csr.PublicKey.(*ecdsa.PublicKey); r.TLSKey == nil || len(csr.Subject.Names) != 1 || csr.Subject.CommonName != r.App || hasAttributes(csr.RawTBSCertificateRequest) {
		return fmt.Errorf("its certificate request must be for an ECDSA key and CN=%s, and nothing more", r.App)
	}
	if r.TLCP != nil {
		return r.TLCP.check(r.App)
	}
	return nil
}

// hasAttributes looks at the request as it is encoded, since Go knows only one of the attributes that ask for extensions.
func hasAttributes(signed []byte) bool {
	var fields []asn1.RawValue // the version, the subject, the key and the attributes
	_, err := asn1.Unmarshal(signed, &fields)
	return err != nil || len(fields) != 4 || len(fields[3].Bytes) > 0
}
