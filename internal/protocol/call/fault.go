package call

import (
	"fmt"
	"net/http"
	"time"
)

// A Fault is an error that we, and not the upstream, give to an agent.
type Fault struct {
	Status int
	// Code is a stable name in snake case.
	Code string
	// Message quotes no payload, since it is logged and travels in plaintext.
	Message string
	// Headers are sealed with it.
	Headers map[string]string
	// Data is what the protocol's own error says besides.
	Data Object
	// RequestID finds the log line. It is set on a copy, as the fault is sent.
	RequestID string
	// Cause is for the log alone.
	Cause error
	// Alert says that the bank's security staff should look at it.
	Alert bool
	// Disguise, if there is one, is sent in its place. The logs get the truth.
	Disguise *Fault
}

func (f *Fault) Error() string { return f.Message }

// RefusedBy is the Cause of content that a guard's rule kept back. It is that rule's name.
type RefusedBy string

func (rule RefusedBy) Error() string { return "content refused by " + string(rule) }

// The codes that a protocol has its own name or number for, or that the adapter acts on.
const (
	CodeBadJSON          = "bad_json"
	CodeBadRequest       = "bad_request"
	CodeUnknownOperation = "unknown_operation"
	CodePushRefused      = "push_refused"
	CodeUnknownTask      = "unknown_task"
	CodeTaskClosed       = "task_closed"
	CodeDenied           = "denied"
	CodeExpired          = "expired"
	CodeUnavailable      = "unavailable"
)

// Faultf returns a Fault.
func Faultf(status int, code, format string, args ...any) *Fault {
	return &Fault{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Unavailable says that something which the gateway depends on did not answer.
func Unavailable(what string, cause error) *Fault {
	f := Faultf(http.StatusServiceUnavailable, CodeUnavailable, "%s cannot answer now", what)
	f.Cause = cause
	return f.RetryAfter(time.Second)
}

// LedgerFault says that the store did not answer.
func LedgerFault(cause error) *Fault { return Unavailable("the ledger", cause) }

// RetryAfter says when to come back, in whole seconds.
func (f *Fault) RetryAfter(wait time.Duration) *Fault {
	f.Headers = map[string]string{"retry-after": fmt.Sprint(int64(max(1, (wait+time.Second-1)/time.Second)))}
	return f
}

// Alerting sets Alert.
func (f *Fault) Alerting() *Fault {
	f.Alert = true
	return f
}

// UnknownTask is the one answer for what is unknown and what is another's.
func UnknownTask(status int) *Fault {
	return Faultf(status, CodeUnknownTask, "no such task or context is known")
}
