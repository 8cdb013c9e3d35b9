package behind

import "context"

// A Context is what the gateway says of one request.
type Context struct {
	// ID is new for each context. RequestID is the gateway's, and several contexts may share one.
	ID        string `json:"id"`
	RequestID string `json:"request_id,omitempty"`
	Audience  string `json:"audience"`
	// Issued and Expires are in Unix milliseconds.
	Issued  int64 `json:"issued"`
	Expires int64 `json:"expires"`
	// BodyDigest is the body's SM3, in hex.
	BodyDigest string `json:"body_digest"`
	// SignedHeaders are the lower-case names of the headers whose values are vouched for.
	SignedHeaders []string `json:"signed_headers,omitempty"`
	// ByGateway marks a call that the gateway makes by itself, to follow or cancel the caller's task.
	ByGateway bool `json:"by_gateway,omitempty"`

	App     string `json:"app,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Kind is "user" or "service".
	Kind         string `json:"kind,omitempty"`
	Actor        string `json:"actor,omitempty"`
	Channel      string `json:"channel,omitempty"`
	UserType     string `json:"user_type,omitempty"`
	Branch       string `json:"branch,omitempty"`
	DataScope    string `json:"data_scope,omitempty"`
	Customer     string `json:"customer,omitempty"`
	AuthStrength string `json:"auth_strength,omitempty"`
	// Proof is the check that the caller passed: "key", "api_key", "dpop" or "mtls".
	Proof string `json:"proof,omitempty"`
	// Unsigned marks the call of a stock client, which has signed nothing, and so has no KeyID.
	Unsigned bool `json:"unsigned,omitempty"`
	// KeyID names the key that signed the partner's request.
	KeyID string `json:"key_id,omitempty"`
	// Certificate is the thumbprint of the partner's client certificate.
	Certificate string `json:"certificate,omitempty"`
	Address     string `json:"address,omitempty"`
	// TokenID and Consent name the caller's access token, and the consent that it rests on.
	TokenID string `json:"token_id,omitempty"`
	Consent string `json:"consent,omitempty"`
}

type contextKey struct{}

// From returns the Context of a request that the middleware let in, or else nil.
func From(ctx context.Context) *Context {
	c, _ := ctx.Value(contextKey{}).(*Context)
	return c
}
