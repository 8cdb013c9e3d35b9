package mcp

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Named is a request, with the place in it that names a tool, a prompt or a task.
type Named struct {
	// ID is raw, and nil for a notification. Name is empty if the request names none of these.
	ID           []byte
	Method, Name string

	body, place []byte
}

// ReadNamed takes a request that Decode has passed, or one of the gateway's own.
func ReadNamed(body []byte) Named {
	m := ReadInbound(body)
	n := Named{ID: m.ID, Method: m.Method, body: body}
	if m.Method == Complete {
		n.place = jsonscan.Get(m.params, "ref", "name")
	} else if member := methods[m.Method]; member != "" && m.Method != ReadResource {
		n.place = jsonscan.Get(m.params, member)
	}
	n.Name = string(jsonscan.Text(n.place))
	return n
}

// Without returns the request with a prefix taken off its name, and does the same in its header. Every other byte stays.
func (n Named) Without(prefix string, header map[string]string) []byte {
	name := strings.TrimPrefix(n.Name, prefix)
	if n.Method != Complete {
		header[nameHeader] = encodeHeader(name)
	}
	return splice(n.body, n.place, jsonscan.Quote(name))
}

// Listens returns the lists and the tasks that a Listen asks for news of.
func (n Named) Listens() (lists, tasks []string) {
	asked := jsonscan.Get(n.body, "params", "notifications")
	return listsIn(asked), slices.Compact(slices.Sorted(slices.Values(textsAt(asked, "taskIds"))))
}

// OnlyFor returns a Listen that asks for news of those tasks, and of nothing else.
func (n Named) OnlyFor(tasks []string) []byte {
	return splice(n.body, jsonscan.Get(n.body, "params", "notifications"), call.Object{"taskIds": tasks}.JSON())
}

// AcknowledgedTasks returns those that a subscription's first event promises news of.
func (m Inbound) AcknowledgedTasks() []string { return textsAt(m.params, "notifications", "taskIds") }

// Prefixed returns a copy of an object in which a member's text has a prefix, or the object itself if it has no such text.
func Prefixed(object []byte, member, prefix string) []byte {
	return prefixedAt(object, prefix, jsonscan.Get(object, member))
}

// prefixedAt takes a prefix that needs no escape, and places in their order. It passes over those that hold no text.
func prefixedAt(object []byte, prefix string, places ...[]byte) []byte {
	var out []byte
	copied := 0
	for _, place := range places {
		if prefix != "" && len(place) > len(`""`) && place[0] == '"' {
			at := cap(object) - cap(place) + len(`"`)
			out, copied = append(append(out, object[copied:at]...), prefix...), at
		}
	}
	if out == nil {
		return object
	}
	return append(out, object[copied:]...)
}

// AboutTask reports whether a method's requests name a task.
func AboutTask(method string) bool { return methods[method] == "taskId" }

// WithTaskPrefixed returns a server's message with its prefix on whatever any parser could take for the ID
// of a task, whichever kind of message it claims to be. So no server can name another's task.
func WithTaskPrefixed(message []byte, prefix string) []byte {
	var ids [][]byte
	for body := range jsonscan.Readings(message, "result", "params") {
		ids = slices.AppendSeq(ids, jsonscan.Readings(body, "taskId"))
	}
	return prefixedAt(message, prefix, ids...)
}

// NoResources refuses a request about a resource on a route with many servers.
var NoResources = call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this route gathers several servers, and serves none of their resources")

// GatheredDiscovery returns the response to Discover of a route with many servers. It has no resources, whose URIs can take no prefix.
func GatheredDiscovery(id []byte) []byte {
	changing := call.Object{"listChanged": true}
	return respond(id, call.Object{
		"resultType": "complete", "supportedVersions": []string{Revision}, "ttlMs": 0, "cacheScope": "private",
		"_meta": call.Object{serverKey: call.Object{"name": "qifeng", "version": "1"}},
		"capabilities": call.Object{
			"tools": changing, "prompts": changing, "completions": call.Object{}, "logging": call.Object{}, "extensions": takesTasks["extensions"],
		},
	})
}

// ListChanged returns the news that a list has changed, for the subscription with that id.
func ListChanged(list string, id []byte) []byte {
	return request(nil, listChanged(list), call.Object{"_meta": call.Object{subscriptionKey: json.RawMessage(id)}}.JSON())
}
