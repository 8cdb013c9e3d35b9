package adapter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// Evidence says how an Adapter keeps proof of each exchange. It then sends no
// request, and releases no answer, that it has not written down.
type Evidence struct {
	// Dir is made if it is missing. Several adapters may share it.
	Dir string
	// Retention is at least a day, and 190 days by default.
	Retention time.Duration
	// FileSize is when a file is full, 64 MiB by default.
	FileSize int
	// KeepQueries keeps a request's query and all its signed headers.
	// KeepPayloads keeps events and bodies. By default there are digests, and
	// copies that only whoever has the content already can open.
	KeepQueries, KeepPayloads bool
	// SpareOthers deletes no file that was written under a longer Retention, or
	// that does not say. It is for a Dir that another adapter may have chosen.
	SpareOthers bool
}

// abandoned is the outcome of an exchange that the agent left.
const abandoned = "abandoned"

// beginEvidence keeps a request, and has the verifier keep its answer.
func (x *exchange) beginEvidence(signed *envelope.SignedRequest, body []byte) error {
	from := originOf(x.ctx)
	from.digest.Store(x.verifier.RequestDigest)
	if x.keeper == nil {
		return nil
	}
	kept, err := x.keeper.Begin(signed, evidence.Origin{Form: x.form(from), Body: body, Asked: from.asked, Follows: cmp.Or(x.kept, from.kept.Load())})
	if err != nil {
		return x.noEvidence(err, "so it did not send the request")
	}
	x.kept = kept
	from.kept.Store(kept)
	// A stream may be closed and never read again.
	context.AfterFunc(x.ctx, func() { _ = kept.End(abandoned) })
	x.verifier.Witness = func(run []envelope.Link) error {
		if err := kept.Keep(run); err != nil {
			return x.noEvidence(err, "so it holds the answer back; the bank may have acted")
		}
		return nil
	}
	return nil
}

// form says what becomes of this exchange's answer on its way to the agent.
func (x *exchange) form(from *origin) rendition.Form {
	form := rendition.Form{Protocol: x.binding.name, Version: from.version, CallID: from.callID, Held: x.holds()}
	if form.Protocol != "" {
		form.Operation = x.operation.Name
	}
	if a2a.AsksForCard(x.operation) {
		form.Address = x.ownAddress()
	}
	return form
}

func (x *exchange) noEvidence(cause error, consequence string) error {
	if x.ctx.Err() == nil {
		x.logger().Error("ALERT: evidence cannot be kept", "alert", true, "error", cause)
	}
	return ownFault(http.StatusServiceUnavailable, "evidence_unavailable", "the adapter cannot keep evidence, %s", consequence)
}

// endEvidence notes how the latest try ended. The note proves nothing, so
// failing to write it holds nothing back.
func (x *exchange) endEvidence(err error) {
	if x.kept != nil {
		_ = x.kept.End(x.outcome(err))
	}
}

func (x *exchange) outcome(err error) string {
	if err == nil || errors.Is(err, io.EOF) && !hasCode(err, codeUnreachable) {
		return string(envelope.ReasonComplete)
	} else if x.ctx.Err() != nil {
		return abandoned
	} else if own, ok := errors.AsType[faultError](err); ok {
		return own.Code
	} else if end, ok := errors.AsType[*envelope.EndError](err); ok {
		return string(end.Reason)
	}
	class, _ := errors.AsType[envelope.Class](err)
	return cmp.Or(string(class), "failed")
}
