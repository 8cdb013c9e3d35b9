package tokens

import (
	"crypto"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
)

// longestLife is the most that the config allows a token. A key is published for that long after it has stopped signing.
const longestLife = time.Hour

var errNoKey = errors.New("no key of services.tokens.keys is valid now")

type keyring struct{ keys []key }

type key struct {
	envelope.Validity
	id        string
	published any // its JWK
	verifier  any
	signer    jose.Signer // nil once its time is over
	close     func()
}

func openKeys(given []config.TokenKey, log *slog.Logger) (*keyring, error) {
	ring := new(keyring)
	for i, k := range given {
		opened, err := openKey(k, log)
		if err != nil {
			ring.close()
			return nil, fmt.Errorf("services.tokens.keys[%d]: %w", i, err)
		}
		ring.keys = append(ring.keys, opened)
	}
	return ring, nil
}

func openKey(given config.TokenKey, log *slog.Logger) (k key, err error) {
	k = key{Validity: given.Validity, close: func() {}}
	signing := jose.SigningKey{Algorithm: jose.ES256, Key: given.P256}
	if given.P256 != nil {
		public := jose.JSONWebKey{Key: given.P256.Public(), Algorithm: string(jose.ES256), Use: "sig"}
		thumbprint, _ := public.Thumbprint(crypto.SHA256) // it knows P-256
		public.KeyID = base64.RawURLEncoding.EncodeToString(thumbprint)
		k.id, k.published, k.verifier = public.KeyID, public, public.Key
	} else {
		public := oauth.NewSM2Key(given.SM2.Public)
		if k.id, k.published, k.verifier = public.ID, public, (oauth.SM2Verifier{Key: given.SM2.Public}); k.endedBefore(time.Now()) {
			return k, nil // its devices may be gone
		}
		backends.WarnIfSimulated(given.SM2, log)
		device, err := backends.OpenSigner(given.SM2, nil, hsmpool.PoolOptions{Logger: log})
		if err != nil {
			return k, err
		}
		signing, k.close = jose.SigningKey{Algorithm: oauth.SM2, Key: sm2Signer{device}}, device.Close
	}
	k.signer, err = jose.NewSigner(signing, new(jose.SignerOptions).WithType("at+jwt").WithHeader("kid", k.id))
	return k, err
}

func (k key) endedBefore(t time.Time) bool { return !k.NotAfter.IsZero() && k.NotAfter.Before(t) }

func (r *keyring) close() {
	for _, k := range r.keys {
		k.close()
	}
}

func (r *keyring) sign(c any) (string, error) {
	i := slices.IndexFunc(r.keys, func(k key) bool { return k.signer != nil && k.Covers(time.Now()) })
	if i < 0 {
		return "", errNoKey
	}
	return jwt.Signed(r.keys[i].signer).Claims(c).Serialize()
}

// inUse has the keys that are yet to come too, so that gateways know them by then.
func (r *keyring) inUse() []key {
	return slices.DeleteFunc(slices.Clone(r.keys), func(k key) bool { return k.endedBefore(time.Now().Add(-longestLife)) })
}

// open returns nil for anything that we did not sign.
func (r *keyring) open(text string) *claims {
	token, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.ES256, oauth.SM2})
	if err != nil {
		return nil
	}
	for _, k := range r.inUse() {
		if c := new(claims); k.id == token.Headers[0].KeyID && token.Claims(k.verifier, c) == nil {
			return c
		}
	}
	return nil
}

// An sm2Signer is a jose.OpaqueSigner.
type sm2Signer struct{ hsmpool.Signer }

func (sm2Signer) Public() *jose.JSONWebKey        { return nil }
func (sm2Signer) Algs() []jose.SignatureAlgorithm { return []jose.SignatureAlgorithm{oauth.SM2} }

func (s sm2Signer) SignPayload(payload []byte, _ jose.SignatureAlgorithm) ([]byte, error) {
	signature, err := s.Sign(payload)
	return signature[:], err
}

// TryKeys opens a config's keys, and signs with the one whose time it is.
func TryKeys(settings *config.Tokens, log *slog.Logger) error {
	ring, err := openKeys(settings.Keys, log)
	if err != nil {
		return err
	}
	defer ring.close()
	_, err = ring.sign(map[string]any{})
	return err
}
