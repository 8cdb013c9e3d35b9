package mcp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// The protocol's own keys in _meta.
const (
	metaPrefix      = "io.modelcontextprotocol/"
	versionKey      = metaPrefix + "protocolVersion"
	capabilitiesKey = metaPrefix + "clientCapabilities"
	clientKey       = metaPrefix + "clientInfo"
	serverKey       = metaPrefix + "serverInfo"
	logLevelKey     = metaPrefix + "logLevel"
	subscriptionKey = metaPrefix + "subscriptionId"
)

// A shape is the members that the protocol defines for an object. Each may be spelt only that way.
type shape struct {
	names []string
	below []*shape // nil for any value
}

// aString is the shape of a string.
var aString = new(shape)

type members = map[string]*shape

func objectOf(defined members) *shape {
	s := &shape{names: slices.Sorted(maps.Keys(defined))}
	for _, name := range s.names {
		s.below = append(s.below, defined[name])
	}
	return s
}

var paramsShape = objectOf(members{
	"name": aString, "uri": aString, "taskId": aString, "cursor": aString, "requestState": aString, "reason": aString, "requestId": nil,
	"arguments": objectOf(nil), "inputResponses": objectOf(nil),
	"ref":      objectOf(members{"type": aString, "name": aString, "uri": aString}),
	"argument": objectOf(members{"name": aString, "value": aString}),
	"context":  objectOf(members{"arguments": objectOf(nil)}),
	"notifications": objectOf(members{
		"toolsListChanged": nil, "promptsListChanged": nil, "resourcesListChanged": nil, "resourceSubscriptions": nil, "taskIds": nil,
	}),
	"_meta": objectOf(members{
		versionKey: aString, clientKey: nil, logLevelKey: nil, "progressToken": nil,
		capabilitiesKey: objectOf(members{
			"elicitation": nil, "sampling": nil, "roots": nil, "experimental": nil, "extensions": objectOf(members{tasksExtension: objectOf(nil)}),
		}),
	}),
})

func (s *shape) check(name string, value []byte) error {
	switch {
	case s == nil || value == nil:
		return nil
	case s == aString && value[0] != '"':
		return fmt.Errorf("%s must be a string", name)
	case s != aString && value[0] != '{':
		return fmt.Errorf("%s must be an object", name)
	case len(s.names) == 0:
		return nil
	}
	values, err := jsonscan.Pick(value, s.names...)
	for i := 0; err == nil && i < len(values); i++ {
		err = s.below[i].check(s.names[i], values[i])
	}
	return err
}

// A message is a JSON-RPC request or notification that has only one reading.
type message struct {
	id, params []byte
	method     string
}

// readMessage returns the id even with a Fault, if it got that far.
func readMessage(r call.Request) (m message, _ *call.Fault) {
	if r.Method != http.MethodPost {
		fault := call.Faultf(http.StatusMethodNotAllowed, "method_not_allowed", "MCP takes only POST here. The HTTP+SSE transport, which begins with a GET, is not served; what would work is %s", Served)
		fault.Headers = map[string]string{"allow": http.MethodPost}
		return m, fault
	}
	if fault := r.CheckMessage(); fault != nil {
		return m, fault
	}
	top, err := jsonscan.Pick(r.Body, "jsonrpc", "id", "method", "params", "result", "error")
	if err != nil {
		return m, call.BadRequest("%v", err)
	}
	if id := top[1]; id != nil && id[0] != '"' && id[0] != '-' && (id[0] < '0' || id[0] > '9') {
		return m, call.BadRequest("id must be a string or a number")
	}
	m = message{id: top[1], method: string(jsonscan.Text(top[2])), params: top[3]}
	if string(jsonscan.Text(top[0])) != "2.0" || m.method == "" || top[4] != nil || top[5] != nil {
		return m, call.BadRequest(`a request needs "jsonrpc":"2.0" and a method, and may have no result or error`)
	}
	if err := paramsShape.check("params", m.params); err != nil {
		return m, badParams(err)
	}
	return m, nil
}

// param returns nil for what is absent or null.
func (m message) param(path ...string) []byte { return jsonscan.Present(m.params, path...) }

func (m message) meta(key string) []byte { return m.param("_meta", key) }

func (m message) requiredText(name string) (string, error) {
	if value := jsonscan.Text(m.param(name)); len(value) > 0 {
		return string(value), nil
	}
	return "", fmt.Errorf("%s is needed", name)
}

// reference has one reading, whichever member a server looks at first.
func (m message) reference() (call.Reference, error) {
	text := func(name string) string { return string(jsonscan.Text(m.param("ref", name))) }
	switch kind, name, uri := text("type"), text("name"), text("uri"); {
	case kind == "ref/prompt" && name != "" && uri == "":
		return call.Reference{Prompt: name}, nil
	case kind == "ref/resource" && uri != "" && name == "":
		return call.Reference{URI: uri}, nil
	}
	return call.Reference{}, errors.New("ref must be a ref/prompt with a name, or a ref/resource with a uri")
}

func (m message) listenedTo(list string) (ids []string, _ error) {
	if raw := m.param("notifications", list); raw != nil && (json.Unmarshal(raw, &ids) != nil || slices.Contains(ids, "")) {
		return nil, fmt.Errorf("%s must be a list of strings, none empty", list)
	}
	return ids, nil
}

// checkVersion requires the one revision, stated twice. Under an older one, servers do not compare the other headers.
func (m message) checkVersion(header map[string]string) *call.Fault {
	inHeader, inBody := header[versionHeader], string(jsonscan.Text(m.meta(versionKey)))
	requested := cmp.Or(inBody, inHeader, string(jsonscan.Text(m.param("protocolVersion"))))
	switch {
	case inBody != "" && inHeader != inBody:
		return mismatch("%s is missing, or is not the version in _meta", versionHeader)
	case requested != "" && requested != Revision:
		fault := call.Faultf(http.StatusBadRequest, codeBadVersion, "only MCP %s is served", Revision)
		fault.Data = call.Object{"supported": []string{Revision}, "requested": fmt.Sprintf("%.64s", requested)}
		return fault
	case m.id != nil && (inBody == "" || m.meta(capabilitiesKey) == nil):
		return badParams(fmt.Errorf("_meta needs %s and %s", versionKey, capabilitiesKey))
	case inHeader == "":
		return mismatch("%s is missing", versionHeader)
	}
	return nil
}

func badParams(err error) *call.Fault {
	return call.Faultf(http.StatusBadRequest, codeBadParams, "invalid params: %v", err)
}
