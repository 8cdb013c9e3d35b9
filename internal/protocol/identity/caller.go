package identity

import (
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// The kinds of caller.
const (
	User    = "user"
	Service = "service"
)

// ProofOfKey is the Proof of a service principal, whose grant is tied to its signing key.
const ProofOfKey = "key"

// ServicePrefix starts the subject of a service principal, and that of no user.
const ServicePrefix = "service:"

// A Caller is all that is known of who is calling. It comes from the registry,
// the channel and a verified token, and holds no secret, so it may be stored.
type Caller struct {
	Principal
	Kind string `json:"kind"`
	// Actor is who acts for the subject, if the token says.
	Actor        string   `json:"actor,omitempty"`
	Channel      string   `json:"channel,omitempty"`
	UserType     string   `json:"user_type,omitempty"`
	Branch       string   `json:"branch,omitempty"`
	DataScope    string   `json:"data_scope,omitempty"`
	Customer     string   `json:"customer,omitempty"` // the caller's own ID as the bank's customer
	AuthStrength string   `json:"auth_strength,omitempty"`
	Roles        []string `json:"roles,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
	Accounts     []string `json:"accounts,omitempty"`
	// Systems are those of the bank's that it has subscribed to.
	Systems          []string `json:"systems,omitempty"`
	ComplianceRating string   `json:"compliance_rating,omitempty"`
	// DailyTotals, unless nil, lower those that the registry gives it.
	DailyTotals map[string]money.Decimal `json:"daily_totals,omitzero"`

	// Proof is how the caller showed that its rights are its own: key, api_key, dpop or mtls.
	Proof       string `json:"proof"`
	Key         string `json:"key"`
	TokenID     string `json:"token_id,omitempty"`
	TokenDigest string `json:"token_digest,omitempty"`
	Consent     string `json:"consent,omitempty"` // the ID of that on which its token rests
	Certificate string `json:"certificate,omitempty"`
	Address     string `json:"address,omitempty"`
	// Expires is when the first of its credentials does, or zero for never.
	Expires time.Time `json:"-"`
}

// Strong is the strength of authentication that every catalogue takes for strong.
const Strong = "strong"

// Strength returns that of its authentication. A service signs each request with its own key, and has no user
// to ask for more, so it is Strong unless its grant says otherwise. An API key is a mere password.
func (c *Caller) Strength() string {
	switch {
	case c.Proof == ProofOfAPIKey:
		return ""
	case c.Proof == ProofOfKey && c.AuthStrength == "":
		return Strong
	}
	return c.AuthStrength
}

// ExpireBy moves Expires forward to a time that is not zero.
func (c *Caller) ExpireBy(t time.Time) {
	if !t.IsZero() && (c.Expires.IsZero() || t.Before(c.Expires)) {
		c.Expires = t
	}
}
