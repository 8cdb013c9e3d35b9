package mcpinput

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// The digest names a record, so a call that waits for input across an upgrade depends on it.
func TestTheDigestIsThatOfOneJSONList(t *testing.T) {
	c := &call.Call{Route: &call.Route{Path: "/mcp"}, Operation: call.Operation{Name: "tools/call", Resource: "pay", Arguments: []byte(`{"b":1, "a":2}`), Round: new(call.Round)}}
	c.Caller.App = "app"
	list, _ := json.Marshal([]any{c.Caller.Principal, "/mcp", "tools/call", "pay", `{"a":2,"b":1}`, "<s>"})
	if got, want := Of(c).digest("<s>"), fmt.Sprintf("%x", sm3.Sum(list)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
