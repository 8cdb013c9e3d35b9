package oauth

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// algorithms sign tokens and proofs. None is symmetric.
var algorithms = []jose.SignatureAlgorithm{
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.PS256, jose.PS384, jose.PS512, jose.RS256, jose.RS384, jose.RS512,
}

// tokenAlgorithms have one more, for which a proof has no thumbprint.
var tokenAlgorithms = append(slices.Clip(algorithms), SM2)

var algorithmNames = strings.Trim(fmt.Sprint(algorithms), "[]")

const soundKeys = "P-256, P-384, P-521, Ed25519, or RSA of 2048 to 8192 bits"

// isSound reports whether a key is public, and neither weak nor so large as to be a burden.
func isSound(key *jose.JSONWebKey) bool {
	switch key := key.Key.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	case *rsa.PublicKey:
		return 2048 <= key.N.BitLen() && key.N.BitLen() <= 8192
	}
	return false
}

// parseJWT does not verify. Its errors go on from a subject, and quote nothing of the text.
func parseJWT(text string, types []string, allowed []jose.SignatureAlgorithm) (*jwt.JSONWebToken, error) {
	if len(text) > maxToken {
		return nil, errors.New("is over 16 KiB")
	}
	parsed, err := jwt.ParseSigned(text, allowed)
	if _, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, fmt.Errorf("must be signed with one of %s", strings.Trim(fmt.Sprint(allowed), "[]"))
	} else if err != nil || !isCanonical(text) {
		return nil, errors.New("is not a well-formed signed JWT")
	}
	typ, _ := parsed.Headers[0].ExtraHeaders[jose.HeaderType].(string)
	if !slices.ContainsFunc(types, func(allowed string) bool { return mediaType(allowed) == mediaType(cmp.Or(typ, "JWT")) }) {
		return nil, fmt.Errorf("must have the typ %s", strings.Join(types, " or "))
	}
	return parsed, nil
}

// isCanonical refuses spare bits in base64, with which one token would have many digests.
func isCanonical(text string) bool {
	for part := range strings.SplitSeq(text, ".") {
		if _, err := base64.RawURLEncoding.Strict().DecodeString(part); err != nil {
			return false
		}
	}
	return true
}

func mediaType(typ string) string { return strings.TrimPrefix(strings.ToLower(typ), "application/") }

// A jwtVerifier trusts only its keyring, never a key or a URL that a token brings.
type jwtVerifier struct {
	types []string
	keys  *keyring
}

func (v *jwtVerifier) vouch(ctx context.Context, _, text string) (map[string]any, time.Time, error) {
	token, err := parseJWT(text, v.types, tokenAlgorithms)
	if err != nil {
		return nil, time.Time{}, invalidToken("the token %v", err)
	}
	set, err := v.keys.current(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	claims, err := set.open(token)
	if errors.Is(err, errUnknownKey) {
		if set, err = v.keys.newerThan(ctx, set); err != nil {
			return nil, time.Time{}, err
		}
		if len(set.keys) == 0 { // the issuer's fault, and no word on the token
			return nil, time.Time{}, errNoKeys
		}
		claims, err = set.open(token)
	}
	return claims, set.due, err
}

func (v *jwtVerifier) probe(ctx context.Context) (string, error) {
	set, err := v.keys.current(ctx)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("usable keys in its JWKS: %d", len(set.keys)), nil
}

// ProofAlgorithms are those that a DPoP proof may use.
func ProofAlgorithms() []jose.SignatureAlgorithm { return slices.Clone(algorithms) }
