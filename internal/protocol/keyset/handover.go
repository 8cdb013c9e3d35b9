package keyset

import (
	"crypto"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// HandoverLife is how long a handover counts. It bounds the time in which one can be
// replayed by whoever steals the key that it names, to an adapter that has not heard of the theft.
const HandoverLife = 90 * 24 * time.Hour

// A Handover is one key's word that another follows it at an authority. It
// outlasts the first key, for the sake of adapters that were offline.
type Handover struct {
	Authority string `json:"authority"`
	From      Key    `json:"from"`
	To        Key    `json:"to"`
	// Expires is at most HandoverLife after SignedAt, and no later than the end of To.
	Expires   time.Time `json:"expires"`
	SignedAt  time.Time `json:"signed_at"`
	Signature []byte    `json:"signature"`
}

// NewHandover has the key from sign one.
func NewHandover(authority string, from crypto.Signer, to envelope.TrustedKey, now time.Time) (Handover, error) {
	own, err := envelope.NewPublicKey(from.Public())
	if err != nil {
		return Handover{}, err
	}
	h := Handover{Authority: authority, From: Key{own}, To: Key{to.Key}, SignedAt: now.UTC(), Expires: now.Add(HandoverLife).UTC()}
	if !to.NotAfter.IsZero() && to.NotAfter.Before(h.Expires) {
		h.Expires = to.NotAfter.UTC()
	}
	signature, err := envelope.Sign(from, h.statement())
	h.Signature = signature[:]
	return h, err
}

func (h Handover) statement() []byte {
	return fmt.Appendf(nil, "BANK-HANDOVER-v1\nauthority:%s\nfrom:%s\nto:%s\nsigned-at:%d\nexpires:%d\n",
		h.Authority, h.From.ID(), h.To.ID(), h.SignedAt.UnixMilli(), h.Expires.UnixMilli())
}

// Holds reports whether From signed it, for this authority, and it counts now. Whether From is trusted is the caller's question.
func (h Handover) Holds(authority string, now time.Time) bool {
	inTime := now.Before(h.Expires) && now.Sub(h.SignedAt) < HandoverLife && h.SignedAt.Sub(now) < Leeway
	return inTime && h.Authority == authority && len(h.Signature) == len(envelope.Signature{}) && h.From.Verify(h.statement(), envelope.Signature(h.Signature))
}
