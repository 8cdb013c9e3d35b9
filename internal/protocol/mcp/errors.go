package mcp

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// The codes of the faults that MCP has a number for, besides those of package call.
const (
	CodeUnknownTool  = "unknown_tool"
	CodeBadArguments = "bad_arguments"
	CodeUnknownState = "unknown_state"

	codeBadParams      = "bad_params"
	codeHeaderMismatch = "header_mismatch"
	codeNeedsTasks     = "needs_tasks"
	codeBadVersion     = "unsupported_version"
)

// ownNumber is outside the range that JSON-RPC and MCP reserve.
const ownNumber = -31000

var numbers = map[string]int{
	call.CodeBadJSON:          -32700,
	call.CodeBadRequest:       -32600,
	call.CodeUnknownOperation: -32601,
	call.CodeUnknownTask:      -32602,
	"unknown_prompt":          -32602,
	"unknown_template":        -32602,
	CodeUnknownTool:           -32602,
	call.CodeUnnamed:          -32602,
	CodeBadArguments:          -32602,
	CodeUnknownState:          -32602,
	codeBadParams:             -32602,
	codeHeaderMismatch:        -32020,
	codeNeedsTasks:            -32021,
	codeBadVersion:            -32022,
}

// NeedsTasks refuses a client that has not opted in to the Tasks extension.
var NeedsTasks = &call.Fault{
	Status: http.StatusBadRequest, Code: codeNeedsTasks, Message: "this needs the client capability " + tasksExtension,
	Data: call.Object{"requiredCapabilities": takesTasks},
}

// refusalKey holds, in the _meta of a tool's error, what the data of a JSON-RPC error would.
const refusalKey = "qifeng/refusal"

// ForModel has a fault in a tool's arguments sent as that tool's error. Clients show
// those to the model, which can then correct itself. Any other stays as it is.
func ForModel(f *call.Fault) *call.Fault {
	if f == nil || f.Code != CodeBadArguments && f.Code != call.CodeUnnamed {
		return f
	}
	asResult := *f
	asResult.Status = http.StatusOK
	return &asResult
}

// ErrorBody implements call.Protocol.
func (Protocol) ErrorBody(op call.Operation, f *call.Fault) []byte {
	data := call.Object{"code": f.Code}
	if maps.Copy(data, f.Data); f.RequestID != "" {
		data["requestId"] = f.RequestID
	}
	if f.Status == http.StatusOK {
		return respond(op.RPCID, call.Object{
			"resultType": "complete", "isError": true, "content": []call.Object{{"type": "text", "text": f.Message}}, "_meta": call.Object{refusalKey: data},
		})
	}
	return call.Object{
		"jsonrpc": "2.0",
		"id":      json.RawMessage(op.RPCID),
		"error":   call.Object{"code": cmp.Or(numbers[f.Code], ownNumber), "message": f.Message, "data": data},
	}.JSON()
}

// ErrorEvent implements call.Protocol. Without a response, some clients would
// wait for their timeout.
func (p Protocol) ErrorEvent(op call.Operation, f *call.Fault) (sse.Event, bool) {
	return sse.Event{Data: p.ErrorBody(op, f)}, true
}
