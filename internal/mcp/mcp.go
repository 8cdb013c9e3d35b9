// Package mcp reads the Model Context Protocol over Streamable HTTP.
package mcp

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// CallTool is the only method that may create a task.
const CallTool = "tools/call"

// UpdateTask gives a task input.
const UpdateTask = "tasks/update"

// methods lists what may pass, with the parameter that names its resource.
var methods = map[string]string{
	"server/discover":          "",
	"tools/list":               "",
	CallTool:                   "name",
	"prompts/list":             "",
	"prompts/get":              "name",
	"resources/list":           "",
	"resources/templates/list": "",
	"resources/read":           "uri",
	"completion/complete":      "",
	"subscriptions/listen":     "",
	"tasks/get":                "taskId",
	UpdateTask:                 "taskId",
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
	if fault := r.CheckMessage(); fault != nil {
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
	op.TakesTasks = jsonscan.Get(params, "_meta", "io.modelcontextprotocol/clientCapabilities", "extensions", tasksExtension) != nil
	if resourceParam != "" {
		op.Resource, err = jsonscan.PickText(params, resourceParam)
	}
	switch {
	case op.Name == CallTool:
		op.Tool, op.Arguments = op.Resource, jsonscan.Get(params, "arguments")
	case resourceParam == "taskId":
		op.Tasks, op.Cancels = []string{op.Resource}, op.Name == "tasks/cancel"
	case op.Name == "subscriptions/listen":
		if op.Tasks, err = listenedTo(params, "taskIds"); err == nil {
			op.Subscribes, err = listenedTo(params, "resourceSubscriptions")
		}
	}
	if err != nil {
		return op, call.BadRequest("params: %v", err)
	}
	if op.Acts = op.Name == CallTool || op.Name == UpdateTask || op.Name == "tasks/cancel"; op.Acts {
		op.Content = content(params)
	}
	return op, nil
}

func listenedTo(params []byte, list string) (ids []string, err error) {
	wanted, err := jsonscan.Pick(params, "notifications")
	if err == nil {
		wanted, err = jsonscan.Pick(wanted[0], list)
	}
	if err == nil && wanted[0] != nil && json.Unmarshal(wanted[0], &ids) != nil {
		err = errors.New(list + " must be a list of strings")
	}
	return ids, err
}
