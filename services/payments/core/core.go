// Package core is for the bank's system that books payments: the check before booking, and the HTTP contract around it.
// docs/operators/payment-core.md is the guide.
package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"path"

	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// These are as in section 11 of docs/reference/profile.md.
type (
	// A Submission has a payment's Intent, its Proof and its IdempotencyKey.
	Submission = payment.Submission
	// Facts are what only the core knows. Their zero values refuse.
	Facts = payment.Facts
	// A Record is what has become of an idempotency key. The zero Record is none.
	Record = payment.Record
	// A Signer is an SM2 key, such as a hsmpool.Signer.
	Signer = payment.Signer
)

// The outcomes of a Record.
const (
	Booked  = payment.Booked
	Refused = payment.Refused
	Aborted = payment.Aborted
)

// Decide makes the check before booking, and returns the record to store under the key: Booked, with which the money must move, or Refused with a reason.
func Decide(s *Submission, facts Facts) Record {
	if err := s.Check(facts); err != nil {
		return Record{Outcome: Refused, IntentDigest: s.Intent.Digest(), Reason: err.Error()}
	}
	return Record{Outcome: Booked, IntentDigest: s.Intent.Digest()}
}

// Books keep one Record for each idempotency key, for ever. Each method returns the record that stands, and only once that is durable.
type Books interface {
	// Submit does nothing if the key has a record. Otherwise it stores what Decide returns, in the transaction that moves the money.
	Submit(ctx context.Context, s *Submission) (Record, error)
	// Find changes nothing.
	Find(ctx context.Context, key string) (Record, error)
	// Abort stores Aborted, unless the key has a record. So a submission that is still on its way will find the key taken.
	Abort(ctx context.Context, key string) (Record, error)
}

// Options configure Handler.
type Options struct {
	// Behind has this host's key and name, as for any server behind the gateway.
	Behind behind.Options
	Books  Books
	// Signer signs each record that is told. Its public key goes in the payment service's core.keys.
	Signer Signer
	// Logger gets the errors of both. It defaults to slog's.
	Logger *slog.Logger
}

// Handler serves the payment service, and nobody else, at the paths that end in /submit, /inquire and /abort.
func Handler(o Options) (http.Handler, error) {
	if o.Books == nil || o.Signer == nil {
		return nil, errors.New("core: Books and Signer are needed")
	}
	return vouch.Mark{Header: payment.Header, Value: payment.Format}.Require(o.Behind, http.HandlerFunc(o.serve))
}

var errMalformed = errors.New("the request is malformed")

func (o Options) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the guard has it in memory
	statement, err := o.consult(r.Context(), path.Base(r.URL.Path), body)
	if err == nil && statement.Outcome != "" {
		err = statement.Sign(o.Signer)
	}
	switch {
	case errors.Is(err, errMalformed):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		cmp.Or(o.Logger, slog.Default()).Warn("the core cannot answer", "key", statement.IdempotencyKey, "error", err)
		http.Error(w, "the outcome is unknown", http.StatusServiceUnavailable)
	case statement.Outcome == "":
		http.Error(w, "there is no record of this key, so far", http.StatusNotFound)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(statement) // without it, the service inquires
	}
}

func (o Options) consult(ctx context.Context, verb string, body []byte) (s payment.Statement, err error) {
	var submission Submission
	var inquiry payment.Inquiry
	switch {
	case verb == "submit" && payment.Read(body, &submission) == nil && submission.IdempotencyKey != "":
		s.IdempotencyKey = submission.IdempotencyKey
		s.Record, err = o.Books.Submit(ctx, &submission)
	case verb != "inquire" && verb != "abort", payment.Read(body, &inquiry) != nil, inquiry.IdempotencyKey == "":
		err = errMalformed
	case verb == "inquire":
		s.IdempotencyKey = inquiry.IdempotencyKey
		s.Record, err = o.Books.Find(ctx, inquiry.IdempotencyKey)
	default:
		s.IdempotencyKey = inquiry.IdempotencyKey
		s.Record, err = o.Books.Abort(ctx, inquiry.IdempotencyKey)
	}
	return s, err
}
