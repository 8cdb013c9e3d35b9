// Package admission authenticates requests, in the order of the table in
// section 2 of the profile. Every refusal wraps an envelope.Refusal.
package admission

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Verifier checks a request in three steps, so that a signature can wait
// for its turn, and no body is read for a caller without a valid one.
type Verifier struct {
	Authorities []string // in the form of envelope.Authority
	Apps        identity.Registry
	Nonces      ledger.Nonces
	Window      time.Duration
	MaxBody     int
	Clock       func() time.Time // time.Now if nil
}

func (v *Verifier) now() time.Time {
	if v.Clock != nil {
		return v.Clock()
	}
	return time.Now()
}

// A Claim is a request that names a known key.
type Claim struct {
	request *envelope.SignedRequest
	app     *identity.App
	key     *envelope.PublicKey
}

// AppID is who the request says it is from.
func (c *Claim) AppID() string { return c.app.ID }

// A Signed is a request whose header is authentic. It may still be a replay.
type Signed struct {
	*Claim
	// Nonce is set by Body or Decline, and must be awaited.
	Nonce Nonce
}

// Header makes the checks that cost little.
func (v *Verifier) Header(r envelope.Request) (*Claim, error) {
	request, err := envelope.ParseRequest(r)
	if err != nil {
		return nil, err
	}
	return v.claim(request)
}

// Readmit takes over a request that another Verifier admitted.
func (v *Verifier) Readmit(a *call.Admitted) error {
	claim, err := v.claim(a.SignedRequest)
	if err == nil {
		a.App = claim.app
	}
	return err
}

func (v *Verifier) claim(request *envelope.SignedRequest) (*Claim, error) {
	if !slices.Contains(v.Authorities, request.Authority) {
		return nil, fmt.Errorf("%w: this gateway is not %.100q", envelope.WrongAuthority, request.Authority)
	}
	now := v.now()
	app, key, ok := v.Apps.SigningKey(request.AppID, request.KeyID, now)
	if !ok {
		return nil, fmt.Errorf("%w: app %s has no valid key %s", envelope.UnknownKey, request.AppID, request.KeyID)
	}
	if err := request.CheckTime(now, v.Window); err != nil {
		return nil, err
	}
	return &Claim{request, app, key}, nil
}

// Signature makes the other checks that need no body. bodySize is negative if unknown.
func (v *Verifier) Signature(c *Claim, bodySize int) (*Signed, error) {
	if err := c.request.Verify(c.key); err != nil {
		return nil, err
	}
	if bodySize > v.MaxBody {
		return nil, fmt.Errorf("%w: the body is over %d bytes", envelope.RequestTooLarge, v.MaxBody)
	}
	return &Signed{Claim: c}, nil
}

// Body makes the remaining checks, and uses up the nonce. Errors of src are passed on.
func (v *Verifier) Body(ctx context.Context, s *Signed, src io.Reader) (*call.Admitted, error) {
	body, err := s.request.ReadBody(src, v.MaxBody)
	if err != nil {
		return nil, err
	}
	return v.admit(ctx, s, body)
}

// Decline uses up the nonce of a request whose body will not be read. Without that, its
// sealed refusal could stand in for the answer to the same request, sent before or after.
func (v *Verifier) Decline(ctx context.Context, s *Signed) (*call.Admitted, error) {
	return v.admit(ctx, s, nil)
}

func (v *Verifier) admit(ctx context.Context, s *Signed, body []byte) (*call.Admitted, error) {
	if err := s.request.CheckTime(v.now(), v.Window); err != nil {
		return nil, err
	}
	if err := v.useNonce(ctx, s); err != nil {
		return nil, err
	}
	return &call.Admitted{SignedRequest: s.request, Digest: s.request.Digest(), App: s.app, Body: body}, nil
}
