package upstreamctx

import (
	"crypto/hmac"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
)

const maxHeader = 64 << 10

// Why a context does not open.
var (
	ErrMissing   = errors.New("the request has no " + Header + " header, so it did not come through the gateway")
	ErrMalformed = errors.New("the " + Header + " header is repeated, malformed or of another version")
	ErrForged    = errors.New("the context was made with another key, or for another method, target or headers")
)

// Open returns a request's context if one of the signers made it for this
// method, target and headers. Its audience, time, body and reuse are still to be checked.
func Open(method, target string, header http.Header, signers []*Signer) (*Context, error) {
	values := header.Values(Header)
	if len(values) == 0 {
		return nil, ErrMissing
	}
	parts := strings.SplitN(values[0], ".", 3)
	if len(values) > 1 || len(values[0]) > maxHeader || len(parts) != 3 || parts[0] != version {
		return nil, ErrMalformed
	}
	text, textErr := encoding.DecodeString(parts[1])
	tag, tagErr := encoding.DecodeString(parts[2])
	var c Context
	if textErr != nil || tagErr != nil || json.Unmarshal(text, &c) != nil {
		return nil, ErrMalformed
	}
	for i, name := range c.SignedHeaders {
		// Without the order, a short list could have one long header hashed many times.
		if name != strings.ToLower(name) || i > 0 && name <= c.SignedHeaders[i-1] {
			return nil, ErrMalformed
		}
		if len(header.Values(name)) != 1 {
			return nil, ErrForged
		}
	}
	covered := base(parts[1], method, target, c.SignedHeaders, header.Get)
	if !slices.ContainsFunc(signers, func(s *Signer) bool { return hmac.Equal(s.tag(covered), tag) }) {
		return nil, ErrForged
	}
	return &c, nil
}
