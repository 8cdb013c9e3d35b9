package mcp

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Greeting is the result with which a server of an older revision answers initialize.
type Greeting string

// Initialize returns the params that begin a session.
func Initialize(abilities Abilities) (method string, params call.Object) {
	return initialize, call.Object{
		"protocolVersion": olderRevisions[0], "capabilities": abilities.capabilities(), "clientInfo": call.Object{"name": "qifeng", "version": "1"},
	}
}

// Initialized is the notification that completes the handshake.
const Initialized = "notifications/initialized"

// ReadGreeting returns the one in a response, the revision that it names, and whether that is translated.
func ReadGreeting(response []byte) (_ Greeting, revision string, served bool) {
	result := jsonscan.Get(response, "result")
	revision = jsonscan.TextAt(result, "protocolVersion")
	return Greeting(result), revision, slices.Contains(olderRevisions, revision) && json.Valid(result)
}

// Logs reports whether the server takes a log level.
func (g Greeting) Logs() bool { return jsonscan.Get([]byte(g), "capabilities", "logging") != nil }

// Subscribes reports whether the server tells of changes to a resource.
func (g Greeting) Subscribes() bool {
	return promises(jsonscan.Get([]byte(g), "capabilities"), "resources", "subscribe")
}

func promises(capabilities []byte, feature, flag string) bool {
	return string(jsonscan.Get(capabilities, feature, flag)) == "true"
}

// carried returns those of a server's capabilities that mean the same in every revision.
func carried(capabilities []byte) call.Object {
	kept := call.Object{}
	for _, feature := range []string{"tools", "resources", "prompts", "completions", "logging"} {
		if jsonscan.Get(capabilities, feature) == nil {
			continue
		}
		flags := call.Object{}
		for _, flag := range []string{"listChanged", "subscribe"} {
			if promises(capabilities, feature, flag) {
				flags[flag] = true
			}
		}
		kept[feature] = flags
	}
	return kept
}

// describe completes what a server says of itself with its capabilities and instructions.
func describe(result call.Object, from []byte) call.Object {
	result["capabilities"] = carried(jsonscan.Get(from, "capabilities"))
	if instructions := jsonscan.TextAt(from, "instructions"); instructions != "" {
		result["instructions"] = instructions
	}
	return result
}

// Discovery returns the response to Discover.
func (g Greeting) Discovery(id []byte) []byte {
	result := call.Object{"resultType": "complete", "supportedVersions": []string{Revision}, "ttlMs": 0, "cacheScope": "private"}
	if server := jsonscan.Get([]byte(g), "serverInfo"); server != nil {
		result["_meta"] = call.Object{serverKey: json.RawMessage(server)}
	}
	return respond(id, describe(result, []byte(g)))
}

// greetingOf turns the result of Discover into that of initialize.
func greetingOf(discovered []byte, revision string) call.Object {
	server := jsonscan.Get(discovered, "_meta", serverKey)
	server = with(with(server, "name", jsonscan.Quote(cmp.Or(jsonscan.TextAt(server, "name"), "unnamed"))), "version", jsonscan.Quote(jsonscan.TextAt(server, "version")))
	return describe(call.Object{"protocolVersion": revision, "serverInfo": json.RawMessage(server)}, discovered)
}

// OlderRequest returns a request of the gateway's own to an older server. Without an id it is a notification.
func OlderRequest(id []byte, method string, params call.Object) []byte {
	if params == nil {
		return request(id, method, nil)
	}
	return request(id, method, params.JSON())
}

// OlderHeader changes a request's headers to those of a session. Before the handshake, that has no revision or ID.
func OlderHeader(header map[string]string, revision, session string) {
	maps.DeleteFunc(header, func(name, _ string) bool { return strings.HasPrefix(name, "mcp-") || name == "last-event-id" })
	header["accept"], header["content-type"] = "application/json, "+sse.MediaType, "application/json"
	if revision != "" {
		header[versionHeader] = revision
	}
	if session != "" {
		header[SessionHeader] = session
	}
}
