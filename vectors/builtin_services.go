package vectors

import (
	"errors"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

func verifyArtifact(in format.Input) (format.Answer, error) {
	a, _, err := envelope.NewKeyring(trusted(in.BankKeys)...).CheckArtifact(in.Seal, sm3.Sum(in.Body))
	return format.Answer{TaskID: a.TaskID, ArtifactID: a.ID, Version: a.Version}, err
}

func bareKeys(in format.Input) (keys []*envelope.PublicKey) {
	for _, k := range trusted(in.BankKeys) {
		keys = append(keys, k.Key)
	}
	return keys
}

// readPayment answers for a body that is well formed.
func readPayment[T any](in format.Input, answer func(T) (format.Answer, error)) (format.Answer, error) {
	var object T
	if payment.Read(in.Body, &object) != nil {
		return format.Answer{}, envelope.ErrMalformed
	}
	got, err := answer(object)
	if refusal, ok := errors.AsType[payment.Refusal](err); ok {
		return format.Answer{}, envelope.Class(refusal)
	}
	return got, err
}

func ifSigned(isSigned bool) error {
	if !isSigned {
		return payment.BadSignature
	}
	return nil
}

func digestIntent(in format.Input) (format.Answer, error) {
	return readPayment(in, func(i payment.Intent) (format.Answer, error) { return format.Answer{IntentDigest: i.Digest()}, nil })
}

func verifyApproval(in format.Input) (format.Answer, error) {
	return readPayment(in, func(i payment.Intent) (format.Answer, error) {
		return format.Answer{IntentDigest: i.Digest()}, ifSigned(payment.Verify(must(publicKey(in.PublicKey)), payment.Challenge(payment.Role(in.Role), i.Digest()), in.Signature))
	})
}

func checkSubmission(in format.Input) (format.Answer, error) {
	return readPayment(in, func(s payment.Submission) (format.Answer, error) {
		return format.Answer{Outcome: string(payment.Booked)},
			s.Check(payment.Facts{Keys: bareKeys(in), Now: time.UnixMilli(in.Now), HoldsAccount: in.HoldsAccount, Limit: in.Limit, Unused: in.Unused})
	})
}

func verifyStatement(in format.Input) (format.Answer, error) {
	return readPayment(in, func(s payment.Statement) (format.Answer, error) {
		return format.Answer{Outcome: string(s.Outcome)}, ifSigned(s.Verify(bareKeys(in)))
	})
}

func verifyNotice(in format.Input) (format.Answer, error) {
	return readPayment(in, func(n payment.Notice) (format.Answer, error) {
		return format.Answer{DraftID: n.DraftID}, ifSigned(n.Verify(bareKeys(in)))
	})
}
