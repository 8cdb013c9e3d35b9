// Package mcp reads the Model Context Protocol over Streamable HTTP.
package mcp

import (
	"encoding/json"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// methods lists what may pass, with the parameter that names its resource.
var methods = map[string]string{
	"server/discover":          "",
	"tools/list":               "",
	"tools/call":               "name",
	"prompts/list":             "",
	"prompts/get":              "name",
	"resources/list":           "",
	"resources/templates/list": "",
	"resources/read":           "uri",
	"completion/complete":      "",
	"subscriptions/listen":     "",
	"tasks/get":                "taskId",
	"tasks/update":             "taskId",
	"tasks/cancel":             "taskId",
	"notifications/cancelled":  "",

	// Before 2026-07-28. These work with an upstream that keeps no sessions.
	"initialize":                "",
	"notifications/initialized": "",
	"ping":                      "",
}

// Protocol implements call.Protocol.
type Protocol struct{}

// Decode implements call.Protocol.
func (Protocol) Decode(r call.Request) (call.Operation, *call.Fault) {
	op := call.Operation{Method: r.Method}
	if r.Method != http.MethodPost {
		return op, call.Faultf(http.StatusMethodNotAllowed, "method_not_allowed", "MCP takes only POST")
	}
	if fault := r.CheckJSON(); fault != nil {
		return op, fault
	}
	members, err := jsonscan.Pick(r.Body, "jsonrpc", "id", "method", "params")
	if err != nil {
		return op, call.BadRequest("%v", err)
	}
	version, id, method, params := jsonscan.Text(members[0]), members[1], jsonscan.Text(members[2]), members[3]
	if id != nil && id[0] != '"' && id[0] != '-' && (id[0] < '0' || id[0] > '9') {
		return op, call.BadRequest("id must be a string or a number")
	}
	op.RPCID = id
	if string(version) != "2.0" || method == nil {
		return op, call.BadRequest(`a request needs "jsonrpc":"2.0" and a method`)
	}
	resourceParam, listed := methods[string(method)]
	if !listed {
		return op, call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this method is not served")
	}
	op.Name = string(method)
	if resourceParam == "" {
		return op, nil
	}
	if op.Resource, err = jsonscan.PickText(params, resourceParam); err != nil {
		return op, call.BadRequest("params: %v", err)
	}
	return op, nil
}

// ErrorBody implements call.Protocol.
func (Protocol) ErrorBody(op call.Operation, f *call.Fault) []byte {
	code := -31000 // ours: outside the range that JSON-RPC and MCP reserve
	switch f.Code {
	case call.CodeBadJSON:
		code = -32700
	case call.CodeBadRequest:
		code = -32600
	case call.CodeUnknownOperation:
		code = -32601
	}
	return call.Object{
		"jsonrpc": "2.0",
		"id":      json.RawMessage(op.RPCID),
		"error":   call.Object{"code": code, "message": f.Message, "data": call.Object{"code": f.Code}},
	}.JSON()
}

// ErrorEvent implements call.Protocol. Without a response, some clients would
// wait for their timeout.
func (p Protocol) ErrorEvent(op call.Operation, f *call.Fault) (sse.Event, bool) {
	return sse.Event{Data: p.ErrorBody(op, f)}, true
}
