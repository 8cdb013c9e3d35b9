package upstreamctx

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A Request is a call to an upstream, as it will be sent.
type Request struct {
	// Audience is the host of the upstream's URL, with its port.
	Audience       string
	Method, Target string
	// Header has the headers to vouch for, under lower-case names: those that the
	// partner signed and that are forwarded. Each must be sent as it is here.
	Header map[string]string
	// BodyDigest is the body's SM3, which admission has already.
	BodyDigest envelope.Digest

	Caller    *identity.Caller // may be nil
	RequestID string
	// ByGateway marks a call that no request of the caller's asked for.
	ByGateway bool
}

// Sign returns the value of Header. It is good for one sending, within Lifetime.
func (s *Signer) Sign(r Request) string { return s.sign(r, rand.Text(), time.Now()) }

func (s *Signer) sign(r Request, id string, now time.Time) string {
	c := Context{
		ID: id, RequestID: r.RequestID, Audience: envelope.Authority(r.Audience), Issued: now.UnixMilli(), Expires: now.Add(Lifetime).UnixMilli(),
		BodyDigest: r.BodyDigest.String(), ByGateway: r.ByGateway,
	}
	c.SignedHeaders = slices.AppendSeq(make([]string, 0, len(r.Header)), maps.Keys(r.Header))
	slices.Sort(c.SignedHeaders)
	if who := r.Caller; who != nil {
		c.App, c.Tenant, c.Subject, c.Kind, c.Actor = who.App, who.Tenant, who.Subject, who.Kind, who.Actor
		c.Channel, c.UserType, c.Branch, c.DataScope, c.AuthStrength = who.Channel, who.UserType, who.Branch, who.DataScope, who.AuthStrength
		c.Customer, c.Proof, c.KeyID, c.Certificate, c.Address = who.Customer, who.Proof, who.Key, who.Certificate, who.Address
		c.TokenID, c.Consent = who.TokenID, who.Consent
		if c.Unsigned = who.Unsigned; c.Unsigned { // an upstream may take a key ID for a signature
			c.KeyID = ""
		}
	}
	text, _ := json.Marshal(&c)                                           // strings and numbers cannot fail
	payload := string(encoding.AppendEncode(make([]byte, 0, 2048), text)) // from the stack, for the usual caller
	tag := s.tag(base(payload, r.Method, r.Target, c.SignedHeaders, func(name string) string { return r.Header[name] }))
	return version + "." + payload + "." + encoding.EncodeToString(tag)
}
