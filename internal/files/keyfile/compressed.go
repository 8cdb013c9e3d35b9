package keyfile

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"

	"github.com/emmansun/gmsm/sm2"
)

var sm2CurveID = asn1.ObjectIdentifier{1, 2, 156, 10197, 1, 301}

func decompress(form string, point []byte) (Key, error) {
	x, y := elliptic.UnmarshalCompressed(sm2.P256(), point)
	if x == nil {
		return Key{}, errors.New("holds 33 bytes that are not a compressed point on the SM2 curve")
	}
	return newKey(form, &ecdsa.PublicKey{Curve: sm2.P256(), X: x, Y: y}, nil)
}

type spki struct {
	Algorithm pkix.AlgorithmIdentifier
	Point     asn1.BitString
}

// compressedIn finds a compressed SM2 point in SPKI or a certificate, both of which gmsm then refuses.
func compressedIn(der []byte) (form string, point []byte) {
	var certificate struct {
		Signed struct {
			Version                                      int `asn1:"optional,explicit,tag:0"`
			Serial, Algorithm, Issuer, Validity, Subject asn1.RawValue
			Key                                          spki
		}
	}
	key, form := &certificate.Signed.Key, "a certificate with a compressed point"
	if _, err := asn1.Unmarshal(der, key); err == nil {
		form = "SPKI with a compressed point"
	} else if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return "", nil
	}
	var curve asn1.ObjectIdentifier
	if _, err := asn1.Unmarshal(key.Algorithm.Parameters.FullBytes, &curve); err != nil || !curve.Equal(sm2CurveID) || key.Point.BitLength != 33*8 {
		return "", nil
	}
	return form, key.Point.Bytes
}
