package mcp

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

const (
	revision       = "2026-07-28"
	tasksExtension = "io.modelcontextprotocol/tasks"
)

var takesTasks = call.Object{"extensions": call.Object{tasksExtension: call.Object{}}}

// TaskUnknown is the TaskStatus of one that the server does not know.
const TaskUnknown = "unknown"

// TaskRequest returns a request of the gateway's own about a task.
func TaskRequest(method, id string) (header map[string]string, body []byte) {
	header, body = ownRequest(method, call.Object{"taskId": id})
	header[nameHeader] = encodeHeader(id)
	return header, body
}

// Request returns one that is written by hand, with its _meta and its mirrored name.
func Request(method string, given map[string]json.RawMessage) (header map[string]string, body []byte) {
	params := call.Object{}
	for name, value := range given {
		params[name] = value
	}
	header, body = ownRequest(method, params)
	if name := jsonscan.Text(given[methods[method]]); name != nil {
		header[nameHeader] = encodeHeader(string(name))
	}
	return header, body
}

func ownRequest(method string, params call.Object) (header map[string]string, body []byte) {
	header = map[string]string{
		"content-type": "application/json", "accept": "application/json, text/event-stream",
		versionHeader: revision, methodHeader: method,
	}
	params["_meta"] = call.Object{versionKey: revision, capabilitiesKey: takesTasks}
	return header, call.Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}.JSON()
}

// TaskStatus reads the response to tasks/get.
func TaskStatus(response []byte) string {
	if string(jsonscan.Get(response, "error", "code")) == "-32602" {
		return TaskUnknown
	}
	return string(jsonscan.Text(jsonscan.Get(response, "result", "status")))
}
