// Package audit keeps the log of who called what, and checks it. Each gateway
// appends to a hash chain of its own, which the bank's key seals at intervals.
// docs/reviewers/audit.md has the format.
package audit

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A Kind says what an entry records.
type Kind string

// The kinds.
const (
	KindIntent  Kind = "intent"
	KindOutcome Kind = "outcome"
	KindRefusal Kind = "refusal"
	KindGiven   Kind = "given"
	KindCharge  Kind = "charge"
	KindChange  Kind = "change"
	KindCount   Kind = "count"
	KindStart   Kind = "start"
	KindStop    Kind = "stop"
	KindExpiry  Kind = "expiry"
	KindSeal    Kind = "seal"
)

// An Entry is one link of a chain. Its Kind says which members it has.
type Entry struct {
	// The chain sets these two.
	Seq  uint64    `json:"seq,omitempty"`
	Time time.Time `json:"time,omitzero"`

	Kind Kind `json:"kind"`
	// Intent is the entry that an outcome, or what was given, belongs to.
	Intent uint64 `json:"intent,omitempty"`
	Call
	Outcome

	Change *Change `json:"change,omitempty"`
	// Voucher is a revocation, lift or purge once more, encrypted under the ledger's key.
	Voucher []byte `json:"voucher,omitempty"`
	// Charge is a change of a daily total, encrypted likewise.
	Charge []byte `json:"charge,omitempty"`

	// Counts are of what has no entry of its own, since the last count.
	Counts map[string]uint64 `json:"counts,omitempty"`

	// Gateway names the process that starts. It found Torn bytes of an unfinished
	// line, and could not continue the Damaged chains.
	Gateway string   `json:"gateway,omitempty"`
	Torn    int64    `json:"torn,omitempty"`
	Damaged []string `json:"damaged,omitempty"`

	// Through is the last entry that a seal covers, or that expired for being Before a time.
	Through uint64          `json:"through,omitempty"`
	Before  time.Time       `json:"before,omitzero"`
	Seal    json.RawMessage `json:"seal,omitempty"`
}

// A Call says who asked for what, and what was decided.
type Call struct {
	Request string `json:"request,omitempty"`

	App     string `json:"app,omitempty"`
	Key     string `json:"key,omitempty"`
	Tenant  string `json:"tenant,omitempty"`
	Subject string `json:"subject,omitempty"`
	Actor   string `json:"actor,omitempty"`
	Channel string `json:"channel,omitempty"`
	Address string `json:"address,omitempty"`
	// Session is the caller's with the asset registry, if the call names one.
	Session string `json:"session,omitempty"`

	Route     string `json:"route,omitempty"`
	Operation string `json:"operation,omitempty"`
	// Resources are each "KIND:ID". A refusal leaves out all but the first few.
	Resources []string `json:"resources,omitempty"`
	Omitted   int      `json:"omitted,omitempty"`

	Level      string `json:"level,omitempty"`
	Impact     string `json:"impact,omitempty"`
	Tool       string `json:"tool,omitempty"`
	Definition string `json:"definition,omitempty"`
	Catalogue  string `json:"catalogue,omitempty"`
	Policy     string `json:"policy,omitempty"`

	Decision Decision  `json:"decision,omitempty"`
	Signed   *Signed   `json:"signed,omitempty"`
	Unsigned *Unsigned `json:"unsigned,omitempty"`
}

// CallBy returns a Call that names its caller.
func CallBy(c *identity.Caller) Call {
	by := Call{App: c.App, Key: c.Key, Tenant: c.Tenant, Subject: c.Subject, Actor: c.Actor, Channel: c.Channel, Address: c.Address}
	if c.Unsigned {
		by.Unsigned = &Unsigned{Proof: c.Proof}
	}
	return by
}

// A Decision is the gateway's on a call.
type Decision string

// The decisions.
const (
	Allow   Decision = "allow"
	Partial Decision = "partial" // allowed, without artifacts
	Refuse  Decision = "refuse"
	Recall  Decision = "recall" // the gateway itself cancels a task
)

// An Outcome says how a call ended.
type Outcome struct {
	Status int `json:"status,omitempty"`
	// Code, Detail, Rules and Alert are those of an error of the gateway's own.
	Code   string   `json:"code,omitempty"`
	Detail string   `json:"detail,omitempty"`
	Rules  []string `json:"rules,omitempty"`
	Alert  bool     `json:"alert,omitempty"`
	// End is a stream's reason or Aborted. For a recall, it is Stopped or Reconciling.
	End    string `json:"end,omitempty"`
	Events uint64 `json:"events,omitempty"`
	// ChainHash is that of the last seal that was handed to the connection.
	ChainHash string `json:"chain_hash,omitempty"`

	// Guard counts, by rule, what the guard changed.
	Guard  map[string]int `json:"guard,omitempty"`
	Listed *Listed        `json:"listed,omitempty"`
	// Without has the endpoints that a search had to do without.
	Without []string    `json:"without,omitempty"`
	Assets  *asset.Note `json:"assets,omitempty"`
}

// Listed stands for what a list showed.
type Listed struct {
	Count int `json:"count"`
	// Digest is the SM3 of the names in order, each followed by LF.
	Digest string `json:"digest"`
	// Found has the names themselves, best first, if a search returned them.
	Found []string `json:"found,omitempty"`
}

// ListOf takes the names, URIs or task IDs of a list's items.
func ListOf(names []string) *Listed {
	digest := sm3.New()
	for _, name := range names {
		_, _ = io.WriteString(digest, name+"\n") // a hash never fails
	}
	return &Listed{Count: len(names), Digest: hex.EncodeToString(digest.Sum(nil))}
}

// The ends that are not a stream's reason.
const (
	Aborted     = "aborted"
	Stopped     = "stopped"
	Reconciling = "reconciling"
)
