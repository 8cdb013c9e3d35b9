package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// proofApp stands for an app in the ledger, so that apps that share a client cannot each use a proof.
const proofApp = "/dpop"

// useProof follows RFC 9449, section 4.3. Only a proof that passes is recorded.
func useProof(ctx context.Context, r Request, token *Token, window time.Duration, nonces ledger.Nonces) error {
	values, err := openProof(r.DPoP, token.keyPrint)
	if err != nil {
		return err
	}
	c := claims{values: values}
	id, method, target, tokenHash, issued := c.text("jti"), c.text("htm"), c.text("htu"), c.text("ath"), c.time("iat")
	switch {
	case c.problem != "":
		return invalidProof("the proof's %s", c.problem)
	case id == "":
		return invalidProof("the proof has no jti")
	case method != r.Method:
		return invalidProof("the proof's htm is not %s", r.Method)
	case !sameURL(target, r.URL):
		return invalidProof("the proof's htu is not %.200s", r.URL)
	case time.Since(issued).Abs() > window:
		return invalidProof("the proof's iat is not within %s of the gateway's clock", window)
	case tokenHash != encode(token.hash[:]):
		return invalidProof("the proof's ath is not the hash of this token")
	}

	nonce := sha256.Sum256([]byte(token.keyPrint + id))
	if err := nonces.UseNonce(ctx, proofApp, [16]byte(nonce[:]), issued.Unix()); errors.Is(err, ledger.ErrReplayed) {
		return invalidProof("the proof's jti was used before")
	} else if err != nil {
		return fmt.Errorf("recording a DPoP proof: %w", err)
	}
	return nil
}

// openProof returns the claims of a proof that the key with this thumbprint signed.
func openProof(text, thumbprint string) (map[string]any, error) {
	if text == "" {
		return nil, invalidProof("the token is bound to a DPoP key, and there is no DPoP header")
	}
	proof, err := parseJWT(text, []string{"dpop+jwt"})
	if err != nil {
		return nil, invalidProof("the proof %v", err)
	}
	key := proof.Headers[0].JSONWebKey
	if key == nil || !isSound(key) {
		return nil, invalidProof("the proof's jwk must be a public key: %s", soundKeys)
	}
	if sum, err := key.Thumbprint(crypto.SHA256); err != nil || encode(sum) != thumbprint {
		return nil, invalidProof("the proof's key is not the one that the token is bound to")
	}
	var values map[string]any
	if proof.Claims(key.Key, &values) != nil {
		return nil, invalidProof("the proof's signature or payload is not valid")
	}
	return values, nil
}

func sameURL(claimed, actual string) bool {
	if claimed == actual {
		return true
	}
	normal := normalURL(claimed)
	return normal != "" && normal == normalURL(actual)
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// normalURL drops the query and the fragment, and evens out case, escapes and
// the default port, as in RFC 3986, section 6.2. A bad URL gives "".
func normalURL(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || u.Host == "" {
		return ""
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	path := percentEscape.ReplaceAllStringFunc(u.EscapedPath(), func(escape string) string {
		if plain, _ := url.PathUnescape(escape); isUnreserved(plain[0]) {
			return plain
		}
		return strings.ToUpper(escape)
	})
	return u.Scheme + "://" + host + cmp.Or(path, "/")
}
