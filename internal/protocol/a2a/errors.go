package a2a

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

var grpcStatus = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusUnauthorized:          "UNAUTHENTICATED",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusConflict:              "ABORTED",
	http.StatusGone:                  "OUT_OF_RANGE",
	http.StatusRequestEntityTooLarge: "RESOURCE_EXHAUSTED",
	http.StatusUnsupportedMediaType:  "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

// ownErrors are the faults that A2A has a name for.
var ownErrors = map[string]struct{ status, reason string }{
	codeBadVersion:       {"FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED"},
	call.CodePushRefused: {"FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED"},
	call.CodeTaskClosed:  {"FAILED_PRECONDITION", "UNSUPPORTED_OPERATION"},
	call.CodeUnknownTask: {"NOT_FOUND", "TASK_NOT_FOUND"},
}

// ErrorBody implements call.Protocol.
func (Protocol) ErrorBody(_ call.Operation, f *call.Fault) []byte {
	status, domain, reason := cmp.Or(grpcStatus[f.Status], "INTERNAL"), "qifeng", strings.ToUpper(f.Code)
	if own, defined := ownErrors[f.Code]; defined {
		status, domain, reason = own.status, "a2a-protocol.org", own.reason
	}
	info := call.Object{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "domain": domain, "reason": reason}
	if f.RequestID != "" {
		info["metadata"] = call.Object{"requestId": f.RequestID}
	}
	return call.Object{"error": call.Object{
		"code":    f.Status,
		"status":  status,
		"message": f.Message,
		"details": []call.Object{info},
	}}.JSON()
}

// ErrorEvent implements call.Protocol. The JavaScript SDK notices only a named event.
func (p Protocol) ErrorEvent(op call.Operation, f *call.Fault) (sse.Event, bool) {
	return sse.Event{Type: []byte("error"), Data: p.ErrorBody(op, f)}, true
}

// DescribeError names an error by its status and reason, and quotes no message.
func DescribeError(status int, body []byte) string {
	var answer struct {
		Error struct{ Details []struct{ Reason string } }
	}
	if json.Unmarshal(body, &answer) != nil || len(answer.Error.Details) == 0 {
		return fmt.Sprint("status ", status)
	}
	return fmt.Sprintf("status %d, %.64s", status, answer.Error.Details[0].Reason)
}
