package payments

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A State is a draft's.
type State string

// The states. All from Success on are final.
const (
	AwaitingMaker   State = "AWAITING_MAKER"
	AwaitingChecker State = "AWAITING_CHECKER"
	Submitting      State = "SUBMITTING"
	Pending         State = "PENDING_RECONCILIATION"
	Success         State = "TX_SUCCESS"
	Refused         State = "TX_REJECTED"
	Aborted         State = "TX_ABORTED"
	Rejected        State = "REJECTED"
	Expired         State = "EXPIRED"
	Withdrawn       State = "WITHDRAWN"
)

// States lists them all.
var States = []State{AwaitingMaker, AwaitingChecker, Submitting, Pending, Success, Refused, Aborted, Rejected, Expired, Withdrawn}

func (s State) awaitsPeople() bool { return s == AwaitingMaker || s == AwaitingChecker }
func (s State) isAtCore() bool     { return s == Submitting || s == Pending }

// A Draft is one row, sealed.
type Draft struct {
	Intent payment.Intent  `json:"intent"`
	Caller identity.Caller `json:"caller"`
	State  State           `json:"state"`
	// Approvals are of this version, the maker's first.
	Approvals []approval     `json:"approvals,omitempty"`
	Proof     *payment.Proof `json:"approval_proof,omitempty"`

	// Sender names the one attempt to submit it, which began at Sent.
	Sender string    `json:"sender,omitempty"`
	Sent   time.Time `json:"sent,omitzero"`
	// Abort says that an operator wants the core's word that it will never execute.
	Abort     bool               `json:"abort,omitempty"`
	Problem   string             `json:"problem,omitempty"`
	Statement *payment.Statement `json:"statement,omitempty"`

	// Of its Steps, so many are with the audit log.
	Steps   []Step `json:"steps"`
	Audited int    `json:"audited"`

	version int64 // of the row
}

type approval struct {
	payment.Approval
	Role payment.Role `json:"role"`
	// Evidence is the person's assertion or signature.
	Evidence json.RawMessage `json:"evidence"`
}

// A Step is one thing that happened to a draft.
type Step struct {
	At      time.Time `json:"at"`
	By      string    `json:"by,omitempty"`
	What    string    `json:"what"`
	State   State     `json:"state"`
	Version int       `json:"version"`
	Digest  string    `json:"intent_digest"`
}

func after(d time.Duration) payment.Time {
	return payment.Time{Time: time.Now().Add(d).Truncate(time.Second)}
}

func (d *Draft) move(to State, by, what string) {
	d.State, d.Steps = to, append(slices.Clip(d.Steps), Step{time.Now().UTC().Truncate(time.Millisecond), by, what, to, d.Intent.Version, d.Intent.Digest()})
}

func (d *Draft) isOpen() bool {
	return d.State.awaitsPeople() && time.Now().Before(d.Intent.ExpiresAt.Time)
}

// Since is when the draft last changed.
func (d *Draft) Since() time.Time { return d.Steps[len(d.Steps)-1].At }

// Key is the draft's one idempotency key, whatever its version, and also after a restore.
func (d *Draft) Key() string { return database.Digest("payment", d.Intent.DraftID) }
