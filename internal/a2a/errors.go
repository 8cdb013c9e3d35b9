package a2a

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
)

var grpcStatus = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusUnauthorized:          "UNAUTHENTICATED",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusGone:                  "OUT_OF_RANGE",
	http.StatusRequestEntityTooLarge: "RESOURCE_EXHAUSTED",
	http.StatusUnsupportedMediaType:  "INVALID_ARGUMENT",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

// ErrorBody implements call.Protocol.
func (Protocol) ErrorBody(_ call.Operation, f *call.Fault) []byte {
	status, domain, reason := cmp.Or(grpcStatus[f.Status], "INTERNAL"), "qifeng", strings.ToUpper(f.Code)
	if f.Code == call.CodePushRefused {
		status, domain, reason = "FAILED_PRECONDITION", "a2a-protocol.org", "PUSH_NOTIFICATION_NOT_SUPPORTED"
	}
	return call.Object{"error": call.Object{
		"code":    f.Status,
		"status":  status,
		"message": f.Message,
		"details": []call.Object{{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "domain": domain, "reason": reason}},
	}}.JSON()
}

// ErrorEvent implements call.Protocol. The JavaScript SDK notices only a named event.
func (p Protocol) ErrorEvent(op call.Operation, f *call.Fault) (sse.Event, bool) {
	return sse.Event{Type: []byte("error"), Data: p.ErrorBody(op, f)}, true
}
