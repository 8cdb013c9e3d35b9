package envelope

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/emmansun/gmsm/sm2"
)

// userID goes into every Z. It is the default of GB/T 35276.
const userID = "1234567812345678"

// A KeyID names a key by the first half of its point's SM3.
type KeyID [16]byte

func (id KeyID) String() string { return hex.EncodeToString(id[:]) }

// A Signature is r || s, each left-padded to 32 bytes.
type Signature [64]byte

// DER returns the signature as most other tools want it.
func (s Signature) DER() []byte {
	der, _ := asn1.Marshal(s.pair()) // two integers always encode
	return der
}

type signaturePair struct{ R, S *big.Int }

func (s Signature) pair() signaturePair {
	return signaturePair{new(big.Int).SetBytes(s[:32]), new(big.Int).SetBytes(s[32:])}
}

// A PublicKey is a point on the SM2 curve.
type PublicKey struct {
	point *ecdsa.PublicKey
	id    KeyID
	z     []byte
}

// NewPublicKey takes an *ecdsa.PublicKey on the SM2 curve, as gmsm gives them.
func NewPublicKey(key crypto.PublicKey) (*PublicKey, error) {
	if !sm2.IsSM2PublicKey(key) {
		return nil, errors.New("the key is not on the SM2 curve")
	}
	point := key.(*ecdsa.PublicKey)
	encoded, err := sm2.PublicKeyToECDH(point)
	if err != nil {
		return nil, fmt.Errorf("the key is not a valid SM2 point: %w", err)
	}
	z, err := sm2.CalculateZA(point, []byte(userID))
	if err != nil {
		return nil, fmt.Errorf("the key is not a valid SM2 point: %w", err)
	}
	digest := sum(encoded.Bytes())
	return &PublicKey{point: point, id: KeyID(digest[:]), z: z}, nil
}

// ID returns the key's name on the wire.
func (k *PublicKey) ID() KeyID { return k.id }

// Point returns the key as gmsm takes it. Callers must not change it.
func (k *PublicKey) Point() *ecdsa.PublicKey { return k.point }

// Digest returns e = SM3(Z || message), the value that SM2 signs.
func (k *PublicKey) Digest(message []byte) Digest { return hash("", k.z, message) }

// Verify reports whether signature is this key's, over message.
func (k *PublicKey) Verify(message []byte, signature Signature) bool {
	return k.verifyDigest(k.Digest(message), signature)
}

func (k *PublicKey) verifyDigest(e Digest, signature Signature) bool {
	pair := signature.pair()
	return sm2.Verify(k.point, e[:], pair.R, pair.S)
}

// Sign signs with a key that behaves as gmsm's *sm2.PrivateKey does: given
// sm2.DefaultSM2SignerOpts and the whole message, it adds Z and returns DER.
func Sign(key crypto.Signer, message []byte) (Signature, error) {
	var signature Signature
	der, err := key.Sign(rand.Reader, message, sm2.DefaultSM2SignerOpts)
	if err != nil {
		return signature, fmt.Errorf("signing: %w", err)
	}
	var pair signaturePair
	if _, err := asn1.Unmarshal(der, &pair); err != nil || pair.R.BitLen() > 256 || pair.S.BitLen() > 256 {
		return signature, errors.New("signing: the key did not return an SM2 signature in DER")
	}
	pair.R.FillBytes(signature[:32])
	pair.S.FillBytes(signature[32:])
	return signature, nil
}

// A Validity is the period in which a key counts, ends included. A zero time
// leaves that end open.
type Validity struct {
	NotBefore, NotAfter time.Time
}

// Covers reports whether t lies in the period.
func (v Validity) Covers(t time.Time) bool {
	return !t.Before(v.NotBefore) && (v.NotAfter.IsZero() || !t.After(v.NotAfter))
}

// A TrustedKey is a key together with its period.
type TrustedKey struct {
	Key *PublicKey
	Validity
}
