package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

const initialize = "initialize"

// legacyRevisions are translated. The first is offered to a client that asks for any other.
var legacyRevisions = []string{"2025-11-25", "2025-06-18"}

var faultNeedsInput = call.Faultf(http.StatusBadRequest, "needs_input", "the server asks for more input, which only a client of MCP %s can give", revision)

// A Legacy is a message from a client of an older revision.
type Legacy struct{ message }

// ReadLegacy returns nil for any other request, and for one that is malformed.
func ReadLegacy(r call.Request) *Legacy {
	if r.Header[versionHeader] == revision {
		return nil
	}
	m, fault := readMessage(r)
	if fault != nil || m.meta(versionKey) != nil || m.method != initialize && !slices.Contains(legacyRevisions, r.Header[versionHeader]) {
		return nil
	}
	return &Legacy{m}
}

// ID is nil for a notification, none of which is for the server.
func (l *Legacy) ID() []byte { return l.id }

// Initialises reports whether the client is connecting.
func (l *Legacy) Initialises() bool { return l.method == initialize }

// Cancels returns the id of the request that a notification gives up, if it does.
func (l *Legacy) Cancels() []byte {
	if l.method != Cancelled {
		return nil
	}
	return l.param("requestId")
}

// Tool returns the one that is called, if any.
func (l *Legacy) Tool() string {
	if l.method != CallTool {
		return ""
	}
	return textAt(l.params, "name")
}

// OwnAnswer returns the response to a request that has no translation, and otherwise nil.
func (l *Legacy) OwnAnswer() []byte {
	switch named, listed := methods[l.method]; {
	case l.method == "ping":
		return respond(l.id, call.Object{})
	case l.method == initialize, listed && named != "taskId" && l.method != Listen && l.method != Discover:
		return nil
	}
	return l.refuse(faultUnknownMethod)
}

func (l *Legacy) refuse(fault *call.Fault) []byte {
	return Protocol{}.ErrorBody(call.Operation{RPCID: l.id}, fault)
}

// Request returns the translation. It declares no capability, since a server's questions cannot be put to this client.
func (l *Legacy) Request(mirrors Mirrors) (header map[string]string, body []byte) {
	method, params := l.method, l.params
	meta := with(l.param("_meta"), versionKey, []byte(`"`+revision+`"`))
	if l.Initialises() {
		method, params, meta = Discover, nil, with(meta, metaPrefix+"clientInfo", l.param("clientInfo"))
	}
	header = mirrors.headers(l.param("arguments"))
	header[versionHeader], header[methodHeader] = revision, method
	if named := methods[method]; named != "" && textAt(params, named) != "" {
		header[nameHeader] = encodeHeader(textAt(params, named))
	}
	body = call.Object{"jsonrpc": "2.0", "id": json.RawMessage(l.id), "method": method}.JSON()
	return header, with(body, "params", with(params, "_meta", with(meta, capabilitiesKey, []byte("{}"))))
}

// ListTools returns a request of the same client for a page of tools. The cursor is raw, and nil for the first.
func (l *Legacy) ListTools(cursor []byte) *Legacy {
	return &Legacy{message{id: l.id, method: ListTools, params: with(nil, "cursor", cursor)}}
}

// Translate returns a message of the server's as the client can read it.
func (l *Legacy) Translate(data []byte) []byte {
	result := jsonscan.Get(data, "result")
	switch {
	case result == nil || !Answers(data, l.id):
		return data
	case textAt(result, "resultType") == inputRequired:
		return l.refuse(faultNeedsInput)
	case l.Initialises():
		return respond(l.id, l.handshake(result))
	}
	return with(data, "result", jsonscan.Rewrite(result, func(name, value []byte) []byte {
		switch string(name) {
		case "resultType", "ttlMs", "cacheScope":
			return nil
		case "structuredContent": // had to be an object
			if value[0] != '{' {
				return nil
			}
		case "tools":
			return withObjectOutputsOnly(value)
		}
		return value
	}))
}

// handshake turns the result of Discover into that of initialize. It promises no notifications.
func (l *Legacy) handshake(discovered []byte) call.Object {
	version, capabilities := textAt(l.params, "protocolVersion"), call.Object{}
	if !slices.Contains(legacyRevisions, version) {
		version = legacyRevisions[0]
	}
	for _, feature := range []string{"tools", "resources", "prompts", "completions"} {
		if jsonscan.Get(discovered, "capabilities", feature) != nil {
			capabilities[feature] = call.Object{}
		}
	}
	server := jsonscan.Get(discovered, "_meta", metaPrefix+"serverInfo")
	result := call.Object{"protocolVersion": version, "capabilities": capabilities, "serverInfo": call.Object{
		"name": cmp.Or(textAt(server, "name"), "unnamed"), "version": textAt(server, "version"),
	}}
	if instructions := textAt(discovered, "instructions"); instructions != "" {
		result["instructions"] = instructions
	}
	return result
}

// withObjectOutputsOnly drops the output schemas for which an older client would reject the whole list.
func withObjectOutputsOnly(list []byte) []byte {
	var tools [][]byte
	for tool := range jsonscan.Elements(list) {
		if jsonscan.Get(tool, "outputSchema") != nil && textAt(tool, "outputSchema", "type") != "object" {
			tool = jsonscan.Without(tool, "outputSchema")
		}
		tools = append(tools, tool)
	}
	return slices.Concat([]byte("["), bytes.Join(tools, []byte(",")), []byte("]"))
}

// FindMirrors looks for a tool in the response to ListTools. If it is not there, next is any further page's cursor.
func FindMirrors(response []byte, name string) (_ Mirrors, next []byte) {
	for tool := range jsonscan.Elements(jsonscan.Get(response, "result", "tools")) {
		if textAt(tool, "name") == name {
			mirrors, _ := ReadMirrors(jsonscan.Get(tool, "inputSchema")) // with none, the server's refusal stands
			return mirrors, nil
		}
	}
	if next = jsonscan.Get(response, "result", "nextCursor"); jsonscan.Text(next) == nil {
		return nil, nil
	}
	return nil, next
}

// with returns a copy of an object in which a member has that raw value, or for nil, is left out.
func with(object []byte, name string, value []byte) []byte {
	out := jsonscan.Rewrite(object, func(other, old []byte) []byte {
		if string(other) == name {
			return nil
		}
		return old
	})
	if value == nil {
		return out
	}
	if out = out[:len(out)-1]; len(out) > 1 {
		out = append(out, ',')
	}
	return slices.Concat(out, []byte(`"`+name+`":`), value, []byte("}"))
}
