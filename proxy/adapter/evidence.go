package adapter

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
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
	// KeepPayloads keeps events and bodies, where by default there are digests.
	KeepQueries, KeepPayloads bool
}

// abandoned is the outcome of an exchange that the agent left.
const abandoned = "abandoned"

// beginEvidence keeps a request, and has the verifier keep its answer.
func (x *exchange) beginEvidence(signed *envelope.SignedRequest) error {
	if x.keeper == nil {
		return nil
	}
	kept, err := x.keeper.Begin(signed, x.kept)
	if err != nil {
		return x.noEvidence(err, "so it did not send the request")
	}
	x.kept = kept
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
