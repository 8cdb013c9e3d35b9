// Package upstreamctx makes and opens the header in which the gateway tells an
// upstream who is calling. docs/operators/upstream-context.md is the specification.
package upstreamctx

import (
	"crypto/hmac"
	"encoding/base64"
	"hash"
	"sync"
	"time"

	"github.com/emmansun/gmsm/sm3"
)

// Header carries the context. A partner's headers that start with "Qifeng-" must never be forwarded.
const Header = "Qifeng-Context"

// Lifetime is how long a context is good for.
const Lifetime = 30 * time.Second

const version, domain = "v1", "QIFENG-CONTEXT-v1\n"

var encoding = base64.RawURLEncoding.Strict()

// A Key is shared by the gateway and one upstream host.
type Key [32]byte

// A Context is behind.Context, which explains the fields.
type Context struct {
	ID            string   `json:"id"`
	RequestID     string   `json:"request_id,omitempty"`
	Audience      string   `json:"audience"`
	Issued        int64    `json:"issued"`
	Expires       int64    `json:"expires"`
	BodyDigest    string   `json:"body_digest"`
	SignedHeaders []string `json:"signed_headers,omitempty"`
	ByGateway     bool     `json:"by_gateway,omitempty"`

	App          string `json:"app,omitempty"`
	Tenant       string `json:"tenant,omitempty"`
	Subject      string `json:"subject,omitempty"`
	Kind         string `json:"kind,omitempty"`
	Actor        string `json:"actor,omitempty"`
	Channel      string `json:"channel,omitempty"`
	UserType     string `json:"user_type,omitempty"`
	Branch       string `json:"branch,omitempty"`
	DataScope    string `json:"data_scope,omitempty"`
	Customer     string `json:"customer,omitempty"`
	AuthStrength string `json:"auth_strength,omitempty"`
	Proof        string `json:"proof,omitempty"`
	Unsigned     bool   `json:"unsigned,omitempty"`
	KeyID        string `json:"key_id,omitempty"`
	Certificate  string `json:"certificate,omitempty"`
	Address      string `json:"address,omitempty"`
	TokenID      string `json:"token_id,omitempty"`
	Consent      string `json:"consent,omitempty"`
}

// A Signer holds a Key. It is safe for concurrent use.
type Signer struct {
	macs sync.Pool // keying one costs as much as a short message
}

// NewSigner returns a Signer for a key.
func NewSigner(key Key) *Signer {
	return &Signer{macs: sync.Pool{New: func() any { return hmac.New(sm3.New, key[:]) }}}
}

func (s *Signer) tag(base []byte) []byte {
	mac := s.macs.Get().(hash.Hash)
	defer s.macs.Put(mac)
	mac.Reset()
	mac.Write(base)
	return mac.Sum(nil)
}

// base returns what the tag covers. No part can hold a line feed.
func base(payload, method, target string, names []string, value func(name string) string) []byte {
	b := append(make([]byte, 0, len(payload)+len(target)+256), domain...)
	for _, line := range []string{payload, method, target} {
		b = append(append(b, line...), '\n')
	}
	for _, name := range names {
		b = append(append(append(append(b, name...), ':'), value(name)...), '\n')
	}
	return b
}
