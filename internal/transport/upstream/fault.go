package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// BadTaskID is for an answer whose task has no ID that call.ValidID takes.
func BadTaskID() *call.Fault {
	fault := Fault(errors.New("the answer names no task by an ID that can be sealed"))
	fault.Message = fmt.Sprintf("the upstream may have acted, but its task cannot be followed: a task's ID must have from 1 to %d printable ASCII characters", call.MaxID)
	return fault
}

// Fault tells the partner what kind of trouble it was, and only the log where.
func Fault(err error) *call.Fault {
	fault := call.Faultf(http.StatusBadGateway, "upstream_error", "the upstream gave no usable answer")
	switch unservable, explained := errors.AsType[*Unservable](err); {
	case explained:
		fault = call.Faultf(http.StatusBadGateway, "upstream_unsupported", "%s", unservable.Reason)
	case errors.Is(err, ErrBusy):
		fault = call.Faultf(http.StatusServiceUnavailable, "upstream_busy", "the upstream has as many calls as it may").RetryAfter(time.Second)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		fault = call.Faultf(http.StatusGatewayTimeout, "upstream_timeout", "the upstream did not answer in time")
	case errors.Is(err, ErrTooLarge), errors.Is(err, envelope.ErrTooLarge):
		fault = call.Faultf(http.StatusBadGateway, "upstream_too_large", "the upstream's answer is too large to seal")
	case errors.Is(err, memory.ErrFull) && errors.Is(err, ErrNotSent):
		fault = call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the gateway has no memory left for this app's requests").RetryAfter(time.Second)
	case errors.Is(err, memory.ErrFull):
		fault = call.Faultf(http.StatusBadGateway, "upstream_too_large", "the gateway has no memory left for this app to take in the upstream's answer")
	}
	fault.Cause = err
	return fault
}
