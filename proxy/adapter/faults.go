package adapter

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/call"
)

// A faultError is trouble that does not put an answer's authenticity in doubt.
type faultError struct{ *call.Fault }

func (e faultError) Error() string { return e.Message }

func ownFault(status int, code, format string, args ...any) error {
	return faultError{call.Faultf(status, code, format, args...)}
}

// unreachable keeps the cause for the log, since net/http's errors quote the wire.
func unreachable(cause error) error {
	return fmt.Errorf("%w: %w", ownFault(http.StatusBadGateway, "gateway_unreachable", "no answer from the gateway; the adapter's log has the cause"), cause)
}

// unsealed takes nothing from such an answer but its status and a known code.
func unsealed(answer *http.Response) error {
	claim := fmt.Sprintf("status %d", answer.StatusCode)
	if refusal := envelope.Refusal(answer.Header.Get(envelope.HeaderError)); refusal.Status() != 0 {
		claim = "the refusal " + string(refusal)
	}
	return fmt.Errorf("%w: the gateway answered with %s and no seal, so the outcome is unknown", envelope.ErrUnsealed, claim)
}

// report logs an error, and returns what the agent is told.
func (x *exchange) report(err error) *call.Fault {
	log := x.config.Logger.With("route", x.route.Path, "operation", x.operation.Name)
	if digest := x.verifier.RequestDigest; digest != nil {
		log = log.With("request", *digest)
	}
	if own, ok := errors.AsType[faultError](err); ok {
		log.Warn("request failed", "code", own.Code, "error", err)
		return own.Fault
	}
	if end, ok := errors.AsType[*envelope.EndError](err); ok {
		log.Warn("stream ended early", "reason", end.Reason)
		return call.Faultf(http.StatusBadGateway, string(end.Reason), "%v", end)
	}
	class, _ := errors.AsType[envelope.Class](err)
	log.Error("ALERT: an answer failed verification", "alert", true, "class", class, "error", err)
	if class == envelope.ErrUnsealed {
		return call.Faultf(http.StatusBadGateway, string(class), "%v", err)
	}
	// The detail may quote the unverified answer, so it stays in the log.
	return call.Faultf(http.StatusBadGateway, string(class), "the bank's answer failed verification: %s", class)
}
