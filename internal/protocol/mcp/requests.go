package mcp

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

var takesTasks = call.Object{"extensions": call.Object{tasksExtension: call.Object{}}}

// ListRequest returns a request of the gateway's own for a page of a list.
func ListRequest(method string, cursor *string) (header map[string]string, body []byte) {
	params := call.Object{}
	if cursor != nil {
		params["cursor"] = *cursor
	}
	return ownRequest(method, params)
}

// DiscoverRequest returns the request with which the gateway finds out whether a server speaks Revision.
func DiscoverRequest() (header map[string]string, body []byte) {
	header, body = ownRequest(Discover, call.Object{})
	return header, Readdress(body, []byte(ProbeID))
}

// ProbeID is the raw id of that request, by which a server's log tells it from a client's.
const ProbeID = `"qifeng-probe"`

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
		versionHeader: Revision, methodHeader: method,
	}
	params["_meta"] = call.Object{versionKey: Revision, capabilitiesKey: takesTasks}
	return header, call.Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}.JSON()
}
