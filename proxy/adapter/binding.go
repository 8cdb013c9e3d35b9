package adapter

import (
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/partner/rendition"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A binding is what the adapter knows of a kind of route.
type binding struct {
	protocol call.Protocol
	// name is the protocol's in evidence.
	name string
	// translate answers a client of another revision or wire form, by making requests in the
	// one that is signed. It returns nothing for a request that is in that form already.
	translate func(*exchange, call.Request) (*http.Response, error)
	// hasTasks says that streams are of tasks, whose seals name them and whose artifacts can be held.
	hasTasks bool
	// eventType is written out on events that have none.
	eventType []byte
}

// messageEvent is the type that an event has by default. Some MCP clients act only on those that state it.
var messageEvent = []byte("message")

var bindings = map[Kind]binding{
	MCP:  {protocol: mcp.Protocol{}, name: rendition.MCP, translate: (*exchange).translateMCP, eventType: messageEvent},
	A2A:  {protocol: a2a.Protocol{}, name: rendition.A2A, translate: (*exchange).translateA2A, hasTasks: true},
	HTTP: {protocol: call.Plain{Methods: []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}}},
}
