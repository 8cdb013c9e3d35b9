package payment

import (
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

const (
	domainApproval = "BANK-APPROVAL-v1\n"
	domainProof    = "BANK-APPROVAL-PROOF-v1\n"
)

// A Role is that in which a person approves.
type Role string

// The roles.
const (
	Maker   Role = "maker"
	Checker Role = "checker"
)

// Challenge is what a person signs, with a WebAuthn credential or an SM2 key.
func Challenge(role Role, digest string) []byte {
	return []byte(domainApproval + string(role) + "\n" + digest)
}

// An Approval is one person's.
type Approval struct {
	Subject string `json:"subject"`
	// Method is "webauthn" or "sm2", and Credential the ID of that credential or key.
	Method     string `json:"method"`
	Credential string `json:"credential"`
	ApprovedAt Time   `json:"approved_at"`
}

// Book is the one action that a Scope can have.
const Book = "book_payment"

// A Scope is what the people were entitled to approve.
type Scope struct {
	Action       string `json:"action"`
	Company      string `json:"company"`
	PayerAccount string `json:"payer_account"`
	Currency     string `json:"currency"`
	Limit        string `json:"limit"`
}

// A Proof is the Approval_Proof. It names its idempotency key, so it works as often as that does: once.
type Proof struct {
	IntentDigest   string     `json:"intent_digest"`
	IdempotencyKey string     `json:"idempotency_key"`
	Scope          Scope      `json:"scope"`
	Maker          Approval   `json:"maker"`
	Checkers       []Approval `json:"checkers"`
	ExpiresAt      Time       `json:"expires_at"`
	Signed
}

// Sign fills in the key's ID and the signature.
func (p *Proof) Sign(signer Signer) error { return p.sign(domainProof, p, signer) }

// A Submission asks the core to book a payment.
type Submission struct {
	IdempotencyKey string `json:"idempotency_key"`
	Intent         Intent `json:"intent"`
	Proof          *Proof `json:"approval_proof,omitempty"`
}

// Facts are what only the core knows. Their zero values refuse.
type Facts struct {
	// Keys are those that sign proofs.
	Keys []*envelope.PublicKey
	Now  time.Time
	// HoldsAccount says that the intent's company holds its payer account.
	HoldsAccount bool
	// Limit is the most that the company may pay at once in the intent's currency, as a decimal.
	Limit string
	// Unused says that the core has no record of this idempotency key, and has booked nothing for this draft.
	Unused bool
}

// A Refusal is why a payment may not be booked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// The refusals, in the order in which they are checked.
const (
	BadDraft     Refusal = "bad_draft"
	NoProof      Refusal = "no_proof"
	BadSignature Refusal = "bad_signature"
	WrongDigest  Refusal = "wrong_digest"
	WrongKey     Refusal = "wrong_key"
	WrongAccount Refusal = "wrong_account"
	WrongScope   Refusal = "wrong_scope"
	SamePerson   Refusal = "same_person"
	OverLimit    Refusal = "over_limit"
	Expired      Refusal = "expired"
	Used         Refusal = "used"
)

// Check is the check before booking. Its error is a Refusal.
func (s *Submission) Check(f Facts) error {
	i := s.Intent
	if i.Check() != nil || i.DraftID == "" || i.Company == "" || i.Version < 1 {
		return BadDraft
	} else if s.Proof == nil {
		return NoProof
	}
	switch p := *s.Proof; {
	case !p.verify(domainProof, &p, f.Keys):
		return BadSignature
	case p.IntentDigest != i.Digest():
		return WrongDigest
	case p.IdempotencyKey != s.IdempotencyKey || s.IdempotencyKey == "":
		return WrongKey
	case !f.HoldsAccount || p.Scope.PayerAccount != i.PayerAccount:
		return WrongAccount
	case p.Scope.Action != Book || p.Scope.Company != i.Company || p.Scope.Currency != i.Currency:
		return WrongScope
	case !p.hasSeparateRoles():
		return SamePerson
	case !isWithin(i.Amount, p.Scope.Limit) || !isWithin(i.Amount, f.Limit):
		return OverLimit
	case f.Now.IsZero() || !f.Now.Before(p.ExpiresAt.Time):
		return Expired
	case !f.Unused:
		return Used
	}
	return nil
}

func (p *Proof) hasSeparateRoles() bool {
	people := []string{"", p.Maker.Subject}
	for _, checker := range p.Checkers {
		people = append(people, checker.Subject)
	}
	return len(p.Checkers) > 0 && len(slices.Compact(slices.Sorted(slices.Values(people)))) == len(people)
}

func isWithin(amount, limit string) bool {
	paid, _ := money.Parse(amount) // it was checked
	most, _ := money.Parse(limit)
	return money.Form.MatchString(limit) && !paid.Exceeds(most)
}
