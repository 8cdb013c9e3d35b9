package payment

import (
	"github.com/qifeng-gateway/qifeng/envelope"
)

const (
	domainStatement = "BANK-CORE-STATEMENT-v1\n"
	domainNotice    = "BANK-APPROVAL-NOTICE-v1\n"
)

// Header, with the value Format, marks a request of the payment service's to the core. The gateway forwards no such header.
const (
	Header = "qifeng-payment"
	Format = "1"
)

// An Inquiry asks about a key, or asks that it never be executed.
type Inquiry struct {
	IdempotencyKey string `json:"idempotency_key"`
}

// An Outcome is final.
type Outcome string

// The outcomes.
const (
	Booked  Outcome = "booked"
	Refused Outcome = "refused" // before booking
	Aborted Outcome = "aborted" // it was not executed, and never will be
)

// A Record is what the core has made durable for an idempotency key, and will never change.
type Record struct {
	Outcome Outcome `json:"outcome"`
	// IntentDigest is that of the first submission. An aborted key has had none.
	IntentDigest string `json:"intent_digest,omitempty"`
	// Reason is a code, for a refusal. Reference is the core's own, for a booking.
	Reason    string `json:"reason,omitempty"`
	Reference string `json:"reference,omitempty"`
}

// A Statement is the core's signed word on a key.
type Statement struct {
	IdempotencyKey string `json:"idempotency_key"`
	Record
	Signed
}

// Sign fills in the key's ID and the signature.
func (s *Statement) Sign(signer Signer) error { return s.sign(domainStatement, s, signer) }

// Verify reports whether one of the keys has signed it.
func (s Statement) Verify(keys []*envelope.PublicKey) bool {
	return s.verify(domainStatement, &s, keys)
}

// A Notice tells of a draft that waits for people. It has nothing of the payment, and nothing that could approve it.
type Notice struct {
	DraftID   string   `json:"draft_id"`
	Version   int      `json:"version"`
	Company   string   `json:"company"`
	Role      Role     `json:"role"`
	Approvers []string `json:"approvers"`
	URL       string   `json:"url"`
	ExpiresAt Time     `json:"expires_at"`
	Signed
}

// Sign fills in the key's ID and the signature.
func (n *Notice) Sign(signer Signer) error { return n.sign(domainNotice, n, signer) }

// Verify reports whether one of the keys has signed it.
func (n Notice) Verify(keys []*envelope.PublicKey) bool { return n.verify(domainNotice, &n, keys) }
