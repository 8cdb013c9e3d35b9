package adapter

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

const codeUnreachable = "gateway_unreachable"

// errTryLater marks an unsealed answer that a gateway, or its balancer, gives during an outage.
var errTryLater = errors.New("the outcome is unknown")

// A faultError is trouble that does not put an answer's authenticity in doubt.
type faultError struct{ *call.Fault }

func (e faultError) Error() string { return e.Message }

func ownFault(status int, code, format string, args ...any) error {
	return faultError{call.Faultf(status, code, format, args...)}
}

// unreachable keeps the cause for the log, since net/http's errors quote the wire.
func unreachable(cause error) error {
	return fmt.Errorf("%w: %w", ownFault(http.StatusBadGateway, codeUnreachable, "no answer from the gateway; the adapter's log has the cause"), cause)
}

// unsealed takes nothing from such an answer but its status and a known code.
func unsealed(answer *http.Response) error {
	claim := fmt.Sprintf("status %d", answer.StatusCode)
	if refusal := envelope.Refusal(answer.Header.Get(envelope.HeaderError)); refusal.Status() != 0 {
		claim = "the refusal " + string(refusal)
	}
	outcome := errors.New(errTryLater.Error())
	if answer.StatusCode >= http.StatusInternalServerError {
		outcome = errTryLater
	}
	return fmt.Errorf("%w: the gateway answered with %s and no seal, so %w", envelope.ErrUnsealed, claim, outcome)
}

func (x *exchange) logger() *slog.Logger {
	log := x.config.Logger.With("route", x.route.Path, "operation", x.operation.Name)
	if x.caller != nil {
		log = log.With("caller", x.caller.Name)
	}
	if x.verifier != nil {
		log = log.With("request", *x.verifier.RequestDigest)
	}
	return log
}

// report logs an error, and returns what the agent is told.
func (x *exchange) report(err error) (told *call.Fault) {
	defer func() { x.config.Observer.Failed(x.route.Path, told.Code) }()
	log := x.logger()
	if own, ok := errors.AsType[faultError](err); ok {
		log.Warn("request failed", "code", own.Code, "error", err)
		return own.Fault
	}
	if end, ok := errors.AsType[*envelope.EndError](err); ok {
		log.Warn("stream ended early", "reason", end.Reason)
		fault := call.Faultf(http.StatusBadGateway, string(end.Reason), "%v", end)
		fault.RequestID = x.verifier.RequestDigest.String()
		return fault
	}
	class, _ := errors.AsType[envelope.Class](err)
	log.Error("ALERT: an answer failed verification", "alert", true, "class", class, "error", err)
	if class == envelope.ErrUnsealed {
		return call.Faultf(http.StatusBadGateway, string(class), "%v", err)
	}
	// The detail may quote the unverified answer, so it stays in the log.
	return call.Faultf(http.StatusBadGateway, string(class), "the bank's answer failed verification: %s", class)
}
