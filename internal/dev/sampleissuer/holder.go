package sampleissuer

import (
	"crypto"
	"crypto/rand"
	"encoding/base64"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// A Holder is a client's DPoP key, which makes good proofs and bad ones.
type Holder struct{ key jose.JSONWebKey }

// NewHolder returns one with a fresh key.
func NewHolder() *Holder { return &Holder{newKey()} }

// Confirmation is the cnf of a token that is bound to the holder.
func (h *Holder) Confirmation() Claims { return Claims{"jkt": thumbprintOf(&h.key)} }

// Proof returns a proof for one request with the token, and the claims over the usual ones.
func (h *Holder) Proof(method, url, token string, claims Claims) string {
	usual := Claims{"jti": rand.Text(), "htm": method, "htu": url, "iat": time.Now().Unix(), "ath": keyfile.Thumbprint([]byte(token))}
	return sign(h.key, (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt"), merge(usual, claims))
}

// BoundTo is the cnf of a token that is bound to a certificate, given in DER.
func BoundTo(certificate []byte) Claims { return Claims{"x5t#S256": keyfile.Thumbprint(certificate)} }

func thumbprintOf(key *jose.JSONWebKey) string {
	return base64.RawURLEncoding.EncodeToString(must(key.Thumbprint(crypto.SHA256)))
}
