package oauth

import (
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// proofApp stands for an app in the ledger, so that apps that share a client cannot each use a proof.
const proofApp = "/dpop"

// A Proof is a DPoP proof that is in order. Whoever accepts it must record its ID until its time is out of the window.
type Proof struct {
	ID, Thumbprint string
	Issued         time.Time

	tokenHash, nonce string
}

// ReadProof makes the checks of RFC 9449, section 4.3, that need neither a token nor a memory.
func ReadProof(text, method, url string, window time.Duration) (Proof, error) {
	values, thumbprint, err := openProof(text)
	if err != nil {
		return Proof{}, err
	}
	c := claims{values: values}
	p := Proof{ID: c.text("jti"), Thumbprint: thumbprint, Issued: c.time("iat"), tokenHash: c.text("ath"), nonce: c.text("nonce")}
	switch claimedMethod, claimedURL := c.text("htm"), c.text("htu"); {
	case c.problem != "":
		return p, invalidProof("the proof's %s", c.problem)
	case p.ID == "":
		return p, invalidProof("the proof has no jti")
	case claimedMethod != method:
		return p, invalidProof("the proof's htm is not %s", method)
	case !sameURL(claimedURL, url):
		return p, invalidProof("the proof's htu is not %.200s", url)
	case time.Since(p.Issued).Abs() > window:
		return p, invalidProof("the proof's iat is not within %s of the bank's clock", window)
	}
	return p, nil
}

// useProof records only a proof that passes.
func useProof(ctx context.Context, r Request, token *Token, options *Options, nonces ledger.Nonces) error {
	if r.DPoP == "" {
		return invalidProof("the token is bound to a DPoP key, and there is no DPoP header")
	}
	proof, err := ReadProof(r.DPoP, r.Method, r.URL, options.ProofWindow)
	switch {
	case err != nil:
		return err
	case proof.Thumbprint != token.keyPrint:
		return invalidProof("the proof's key is not the one that the token is bound to")
	case proof.tokenHash != encode(token.hash[:]):
		return invalidProof("the proof's ath is not the hash of this token")
	case options.ProofNonces && !r.Mint.accepts(proof.nonce):
		return &Error{Code: codeNonce, Description: "the proof needs the nonce in DPoP-Nonce", Nonce: r.Mint.issue()}
	}

	nonce := sha256.Sum256([]byte(token.keyPrint + proof.ID))
	if err := nonces.UseNonce(ctx, proofApp, [16]byte(nonce[:]), proof.Issued.Unix()); errors.Is(err, ledger.ErrReplayed) {
		return invalidProof("the proof's jti was used before")
	} else if err != nil {
		return fmt.Errorf("recording a DPoP proof: %w", err)
	}
	return nil
}

// openProof returns a proof's claims, and the thumbprint of the key that signed it.
func openProof(text string) (values map[string]any, thumbprint string, _ error) {
	proof, err := parseJWT(text, []string{"dpop+jwt"}, algorithms)
	if err != nil {
		return nil, "", invalidProof("the proof %v", err)
	}
	key := proof.Headers[0].JSONWebKey
	if key == nil || !isSound(key) {
		return nil, "", invalidProof("the proof's jwk must be a public key: %s", soundKeys)
	}
	sum, err := key.Thumbprint(crypto.SHA256)
	if err != nil || proof.Claims(key.Key, &values) != nil {
		return nil, "", invalidProof("the proof's signature or payload is not valid")
	}
	return values, encode(sum), nil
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

const nonceLifetime = 5 * time.Minute

var noncePlace = []byte("dpop nonce\n")

// A Mint makes the nonces of RFC 9449, section 9. Each is its own sealed time, so every gateway with the ledger's keys accepts it.
type Mint struct{ Vault *vault.Vault }

func (m Mint) issue() string {
	return encode(m.Vault.Seal(nil, binary.AppendVarint(nil, time.Now().Unix()), noncePlace))
}

func (m Mint) accepts(nonce string) bool {
	sealed, _ := base64.RawURLEncoding.DecodeString(nonce) // what is left of a bad one does not open
	plain, err := m.Vault.Open(sealed, noncePlace)
	issued, _ := binary.Varint(plain)
	return err == nil && time.Since(time.Unix(issued, 0)).Abs() < nonceLifetime
}
