package oauth

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/emmansun/gmsm/sm2"
	"github.com/go-jose/go-jose/v4"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// SM2 is a private alg, since JOSE has registered none. docs/operators/token-service.md defines it.
const SM2 jose.SignatureAlgorithm = "SM2SM3"

const coordinateSize = 32

// An SM2Key is the JWK of such a key.
type SM2Key struct {
	Type      string                  `json:"kty"`
	Curve     string                  `json:"crv"`
	Algorithm jose.SignatureAlgorithm `json:"alg"`
	Use       string                  `json:"use"`
	ID        string                  `json:"kid"`
	X         string                  `json:"x"`
	Y         string                  `json:"y"`
	Private   string                  `json:"d,omitempty"`
}

// NewSM2Key describes a public key.
func NewSM2Key(key *envelope.PublicKey) SM2Key {
	x, y := key.Point().X.FillBytes(make([]byte, coordinateSize)), key.Point().Y.FillBytes(make([]byte, coordinateSize)) //nolint:staticcheck // Go's own encoding knows only the NIST curves
	return SM2Key{Type: "EC", Curve: "SM2", Algorithm: SM2, Use: "sig", ID: key.ID().String(), X: encode(x), Y: encode(y)}
}

func parseSM2Key(text []byte) (_ jose.JSONWebKey, ok bool) {
	var k SM2Key
	if json.Unmarshal(text, &k) != nil || k.Type != "EC" || k.Curve != "SM2" || k.Algorithm != SM2 || k.Use != "sig" && k.Use != "" || k.Private != "" {
		return jose.JSONWebKey{}, false
	}
	x, _ := base64.RawURLEncoding.DecodeString(k.X) // a bad one gives no point of the curve
	y, _ := base64.RawURLEncoding.DecodeString(k.Y)
	point, err := sm2.NewPublicKey(slices.Concat([]byte{4}, x, y))
	if err != nil {
		return jose.JSONWebKey{}, false
	}
	key, err := envelope.NewPublicKey(point)
	return jose.JSONWebKey{Key: SM2Verifier{key}, KeyID: k.ID, Algorithm: string(SM2)}, err == nil
}

// An SM2Verifier is a jose.OpaqueVerifier.
type SM2Verifier struct{ Key *envelope.PublicKey }

// VerifyPayload takes r and s side by side.
func (v SM2Verifier) VerifyPayload(payload, signature []byte, alg jose.SignatureAlgorithm) error {
	if alg != SM2 || len(signature) != len(envelope.Signature{}) || !v.Key.Verify(payload, envelope.Signature(signature)) {
		return jose.ErrCryptoFailure
	}
	return nil
}
