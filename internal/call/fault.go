package call

import (
	"fmt"
	"net/http"
)

// A Fault is an error that we, and not the upstream, give to an agent.
type Fault struct {
	Status int
	// Code is a stable name in snake case.
	Code string
	// Message quotes no payload, since it is logged and travels in plaintext.
	Message string
	// Cause is for the log alone.
	Cause error
}

func (f *Fault) Error() string { return f.Message }

// The codes that a protocol has its own name or number for, or that the adapter acts on.
const (
	CodeBadJSON          = "bad_json"
	CodeBadRequest       = "bad_request"
	CodeUnknownOperation = "unknown_operation"
	CodePushRefused      = "push_refused"
	CodeUnknownTask      = "unknown_task"
	CodeTaskClosed       = "task_closed"
	CodeUnavailable      = "unavailable"
)

// Faultf returns a Fault.
func Faultf(status int, code, format string, args ...any) *Fault {
	return &Fault{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// LedgerFault says that the store did not answer.
func LedgerFault(cause error) *Fault {
	return &Fault{Status: http.StatusServiceUnavailable, Code: CodeUnavailable, Message: "the ledger cannot answer now", Cause: cause}
}

// UnknownTask is the one answer for what is unknown and what is another's.
func UnknownTask(status int) *Fault {
	return Faultf(status, CodeUnknownTask, "no such task or context is known")
}
