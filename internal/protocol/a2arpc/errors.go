package a2arpc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An errorKind is one error as each binding states it.
type errorKind struct {
	code         int
	status       int
	grpc, reason string
}

// The codes that are acted on.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeServer         = -32000
	codeNoPush         = -32003
	codeUnsupported    = -32004
	codeBadContentType = -32005
	codeBadResponse    = -32006
	codeBadVersion     = -32009
)

// errorKinds has first, for each status, what an error of another reason is taken for.
// Only an unknown task is 404, since the recorder gives a task up on that.
var errorKinds = []errorKind{
	{codeInvalidParams, http.StatusBadRequest, "INVALID_ARGUMENT", "INVALID_PARAMS"},
	{codeInternal, http.StatusInternalServerError, "INTERNAL", "INTERNAL_ERROR"},
	{-31401, http.StatusUnauthorized, "UNAUTHENTICATED", "UNAUTHENTICATED"}, // these two are the Go SDK's
	{-31403, http.StatusForbidden, "PERMISSION_DENIED", "UNAUTHORIZED"},
	{codeParse, http.StatusBadRequest, "INVALID_ARGUMENT", "PARSE_ERROR"},
	{codeInvalidRequest, http.StatusBadRequest, "INVALID_ARGUMENT", "INVALID_REQUEST"},
	{codeNoMethod, http.StatusNotImplemented, "UNIMPLEMENTED", "METHOD_NOT_FOUND"},
	{-32001, http.StatusNotFound, "NOT_FOUND", "TASK_NOT_FOUND"},
	{-32002, http.StatusBadRequest, "FAILED_PRECONDITION", "TASK_NOT_CANCELABLE"},
	{codeNoPush, http.StatusBadRequest, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED"},
	{codeUnsupported, http.StatusBadRequest, "FAILED_PRECONDITION", "UNSUPPORTED_OPERATION"},
	{codeBadContentType, http.StatusBadRequest, "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED"},
	{codeBadResponse, http.StatusInternalServerError, "INTERNAL", "INVALID_AGENT_RESPONSE"},
	{-32007, http.StatusBadRequest, "FAILED_PRECONDITION", "EXTENDED_AGENT_CARD_NOT_CONFIGURED"},
	{-32008, http.StatusBadRequest, "FAILED_PRECONDITION", "EXTENSION_SUPPORT_REQUIRED"},
	{codeBadVersion, http.StatusBadRequest, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED"},
}

const (
	errorInfo = "type.googleapis.com/google.rpc.ErrorInfo"
	anyValue  = "type.googleapis.com/google.protobuf.Value"
	// codeKey keeps, in an ErrorInfo's metadata, a code that A2A has no reason for.
	codeKey = "jsonrpcCode"
)

// An Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

// refusal returns an error of our own, with the details that 1.0 asks for.
func refusal(code int, message string) *Error {
	return errorOf((&Error{Code: code, Message: message}).HTTP())
}

// Misdirected reports whether the server does not speak the dialect that it was asked in.
func (e *Error) Misdirected() bool { return e.Code == codeNoMethod || e.Code == codeBadVersion }

// HTTP returns the error as HTTP+JSON has it.
func (e *Error) HTTP() (status int, body []byte) {
	kind := errorKind{0, http.StatusInternalServerError, "INTERNAL", "SERVER_ERROR"}
	if i := slices.IndexFunc(errorKinds, func(k errorKind) bool { return k.code == e.Code }); i >= 0 {
		kind = errorKinds[i]
	}
	info := call.Object{"@type": errorInfo, "domain": "a2a-protocol.org", "reason": kind.reason}
	if kind.code != e.Code {
		info["metadata"] = call.Object{codeKey: strconv.Itoa(e.Code)}
	}
	details := slices.Collect(jsonscan.Elements(e.Data))
	if details == nil && e.Data != nil && string(e.Data) != "null" || slices.ContainsFunc(details, untyped) { // 0.3 allows any value
		details = [][]byte{slices.Concat([]byte(`{"@type":"`+anyValue+`","value":`), e.Data, []byte("}"))}
	}
	if !slices.ContainsFunc(details, func(detail []byte) bool { return jsonscan.TextAt(detail, "reason") == kind.reason }) {
		details = slices.Insert(details, 0, info.JSON())
	}
	return kind.status, fmt.Appendf(nil, `{"error":{"code":%d,"status":%q,"message":%s,"details":[%s]}}`, kind.status, kind.grpc, jsonscan.Quote(e.Message), bytes.Join(details, []byte(",")))
}

func untyped(detail []byte) bool { return jsonscan.Get(detail, "@type") == nil }

// errorOf undoes HTTP. The body may be anything, such as the page of a server's proxy.
func errorOf(status int, body []byte) *Error {
	if !json.Valid(body) {
		body = nil
	}
	e := &Error{Code: codeServer, Message: cmp.Or(jsonscan.TextAt(body, "error", "message"), fmt.Sprint("the agent answered with status ", status))}
	if i := slices.IndexFunc(errorKinds, func(k errorKind) bool { return k.status == status }); i >= 0 && status != http.StatusNotFound {
		e.Code = errorKinds[i].code
	}
	e.Data = jsonscan.Get(body, "error", "details")
	for detail := range jsonscan.Elements(e.Data) {
		reason := jsonscan.TextAt(detail, "reason")
		if code, err := strconv.Atoi(jsonscan.TextAt(detail, "metadata", codeKey)); err == nil {
			e.Code = code
			break
		} else if i := slices.IndexFunc(errorKinds, func(k errorKind) bool { return k.reason == reason }); i >= 0 {
			e.Code = errorKinds[i].code
			break
		}
	}
	return e
}

// olderData returns details as one object, which is what clients of 0.3 expect: an
// agent's own data if there is any, or else the first.
func olderData(details []byte) (data []byte) {
	for detail := range jsonscan.Elements(details) {
		if jsonscan.TextAt(detail, "@type") == anyValue {
			return jsonscan.Get(detail, "value")
		} else if data == nil {
			data = detail
		}
	}
	return data
}
