package oauth

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A keySet is one reading of a JWKS.
type keySet struct {
	keys []jose.JSONWebKey
	// due is when to read it again.
	due time.Time
}

var (
	errUnknownKey = invalidToken("the token is not signed with a key of its issuer")
	errNoKeys     = errors.New("the JWKS holds no signing key that is well-formed and " + soundKeys)
)

// open returns the claims of a token that one of the keys signed.
func (s *keySet) open(token *jwt.JSONWebToken) (map[string]any, error) {
	header, refusal := token.Headers[0], errUnknownKey
	for _, key := range s.keys {
		if header.KeyID != "" && key.KeyID != header.KeyID {
			continue
		}
		var claims map[string]any
		if (key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key, &claims) == nil {
			return claims, nil
		}
		if header.KeyID != "" {
			refusal = invalidToken("the token's signature or payload is not valid")
		}
	}
	return nil, refusal
}

// parseKeys passes over keys that are of no use here, as RFC 7517, section 5, asks.
func parseKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(text, &set)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("a JWKS is expected, and this is not JSON at byte %d", syntax.Offset)
	} else if err != nil || set.Keys == nil {
		return nil, errors.New(`a JWKS is expected: a JSON object with a list of "keys"`)
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		switch err := key.UnmarshalJSON(raw); {
		case err != nil:
			if national, ok := parseSM2Key(raw); ok {
				keys = append(keys, national)
			}
		case !key.IsPublic():
			return nil, errors.New("the JWKS holds a private or secret key")
		case isSound(&key) && (key.Use == "" || key.Use == "sig"):
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func readKeysFile(path string) ([]jose.JSONWebKey, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseKeys([]byte(text))
}

// CheckKeysFile says why a file could verify no token.
func CheckKeysFile(path string) error {
	keys, err := readKeysFile(path)
	if err == nil && len(keys) == 0 {
		return errNoKeys
	}
	return err
}
