package oauth_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var b64 = base64.RawURLEncoding

type header = map[jose.HeaderKey]any

func asJSON(v any) string { return string(testkit.Must(json.Marshal(v))) }

func sign(algorithm jose.SignatureAlgorithm, key any, h header, payload string) string {
	signer := testkit.Must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, &jose.SignerOptions{ExtraHeaders: h}))
	return testkit.Must(testkit.Must(signer.Sign([]byte(payload))).CompactSerialize())
}

func curveKey(curve elliptic.Curve) crypto.Signer {
	return testkit.Must(ecdsa.GenerateKey(curve, rand.Reader))
}

func keySet(keys ...any) string { return asJSON(map[string]any{"keys": keys}) }

// signedWith is a request whose token and proof have the same algorithm.
func (w *world) signedWith(algorithm jose.SignatureAlgorithm, tokenKey, proofKey crypto.Signer, proofHeader header) oauth.Request {
	public := jose.JSONWebKey{Key: proofKey.Public()}
	bound := claims{"cnf": claims{"jkt": b64.EncodeToString(testkit.Must(public.Thumbprint(crypto.SHA256)))}}
	token := sign(algorithm, tokenKey, header{"typ": "application/AT+JWT"}, asJSON(w.claims(bound)))
	hash, r := sha256.Sum256([]byte(token)), w.request(token)
	if proofHeader == nil {
		proofHeader = header{"typ": "dpop+jwt", "jwk": public}
	}
	r.DPoP = sign(algorithm, proofKey, proofHeader, asJSON(claims{"jti": rand.Text(), "htm": "POST", "htu": target, "iat": in(0), "ath": b64.EncodeToString(hash[:])}))
	return r
}

func TestEveryAlgorithmSignsTokensAndProofs(t *testing.T) {
	w := newWorld(t, byKeys)
	strong, weak := testkit.Must(rsa.GenerateKey(rand.Reader, 2048)), testkit.Must(rsa.GenerateKey(rand.Reader, 1024))
	keys := map[jose.SignatureAlgorithm]crypto.Signer{
		jose.ES256: curveKey(elliptic.P256()), jose.ES384: curveKey(elliptic.P384()), jose.ES512: curveKey(elliptic.P521()),
		jose.EdDSA: ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize]),
		jose.PS256: strong, jose.PS384: strong, jose.PS512: strong, jose.RS256: strong, jose.RS384: strong, jose.RS512: strong,
	}
	published := []any{claims{"kty": "EC", "crv": "SM2"}, jose.JSONWebKey{Key: weak.Public()}}
	for _, key := range keys {
		published = append(published, jose.JSONWebKey{Key: key.Public()})
	}
	w.answer(200, keySet(published...))
	for algorithm, key := range keys {
		w.accepts(w.signedWith(algorithm, key, key, nil))
	}
	w.refuses(w.signedWith(jose.RS256, weak, strong, nil), badToken, "not signed with a key of its issuer")
	w.refuses(w.signedWith(jose.RS256, strong, weak, nil), badProof, "RSA of 2048 to 8192 bits")
	w.refuses(w.signedWith(jose.RS256, strong, strong, header{"typ": "dpop+jwt"}), badProof, "jwk must be a public key")
	w.refuses(w.signedWith(jose.RS256, strong, strong, header{"typ": "dpop+jwt", "jwk": jose.JSONWebKey{Key: strong}}), badProof, "well-formed")
}

func TestForgedAndMisusedJWTsAreRefused(t *testing.T) {
	w := newWorld(t, byKeys)
	key, stranger := curveKey(elliptic.P256()), curveKey(elliptic.P256())
	set := keySet(jose.JSONWebKey{Key: key.Public(), KeyID: "1"},
		jose.JSONWebKey{Key: key.Public(), KeyID: "for-encryption", Use: "enc"}, jose.JSONWebKey{Key: key.Public(), KeyID: "for-ES384", Algorithm: "ES384"})
	w.answer(200, set)
	usual, payload := header{"typ": "at+jwt", "kid": "1"}, asJSON(w.claims(nil))
	w.accepts(w.request(sign(jose.ES256, key, usual, payload)))
	for _, c := range []struct{ why, token string }{
		{"well-formed", "opaque"},
		{"must be signed with one of ES256", b64.EncodeToString([]byte(`{"alg":"none","typ":"at+jwt"}`)) + "." + b64.EncodeToString([]byte(payload)) + "."},
		{"must be signed with one of ES256", sign(jose.HS256, []byte(set), usual, payload)},
		{"signature", sign(jose.ES256, stranger, usual, payload)},
		{"signature", sign(jose.ES256, key, header{"typ": "at+jwt", "kid": "for-ES384"}, payload)},
		{"signature", sign(jose.ES256, key, header{"typ": "at+jwt", "kid": "1", "crit": []string{"new"}, "new": 1}, payload)},
		{"payload", sign(jose.ES256, key, usual, `{"sub":"user-2",`+payload[1:])},
		{"payload", sign(jose.ES256, key, usual, `[]`)},
		{"iss is not", sign(jose.ES256, key, usual, asJSON(w.claims(claims{"iss": nil})))},
		{"not signed with a key of its issuer", sign(jose.ES256, key, header{"typ": "at+jwt", "kid": "for-encryption"}, payload)},
		{"not signed with a key of its issuer", sign(jose.ES256, stranger, header{"typ": "at+jwt", "jwk": jose.JSONWebKey{Key: stranger.Public()}}, payload)},
		{"typ at+jwt", sign(jose.ES256, key, header{"typ": "JWT", "kid": "1"}, payload)},
		{"typ at+jwt", sign(jose.ES256, key, header{"kid": "1"}, payload)},
	} {
		w.refuses(w.request(c.token), badToken, c.why)
	}
}

func TestOtherTypesMayBeAllowed(t *testing.T) {
	w := newWorld(t, byKeys, func(o *oauth.Options, _ string) { o.Types = []string{"JWT"} })
	key := curveKey(elliptic.P256())
	w.answer(200, keySet(jose.JSONWebKey{Key: key.Public()}))
	w.accepts(w.request(sign(jose.ES256, key, header{"typ": "JWT"}, asJSON(w.claims(nil)))))
	w.accepts(w.request(sign(jose.ES256, key, nil, asJSON(w.claims(nil)))))
}

// Otherwise a holder could slip out from under the revocation of a digest.
func TestATokenHasOneDigestHoweverItIsSpelt(t *testing.T) {
	w := newWorld(t, byKeys)
	var parts []string
	for padding := ""; parts == nil || len(parts[1])%4 == 0; padding += "x" {
		parts = strings.Split(w.mint(claims{"padding": padding}), ".")
	}
	original := w.accepts(w.request(strings.Join(parts, ".")))

	signature := testkit.Must(b64.DecodeString(parts[2]))
	s := new(big.Int).SetBytes(signature[32:])
	s.Sub(elliptic.P256().Params().N, s).FillBytes(signature[32:])
	if twin := w.accepts(w.request(parts[0] + "." + parts[1] + "." + b64.EncodeToString(signature))); twin.Digest != original.Digest {
		t.Error("the twin signature gives another digest")
	}

	spare := []byte(parts[1])
	spare[len(spare)-1]++
	w.refuses(w.request(parts[0]+"."+string(spare)+"."+parts[2]), badToken, "well-formed")

	if oauth.Digest("v1.local.one") == oauth.Digest("v1.local.two") || oauth.Digest(w.mint(nil)) == original.Digest {
		t.Error("two tokens have one digest")
	}
}
