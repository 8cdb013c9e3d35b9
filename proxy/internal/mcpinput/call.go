package mcpinput

import (
	"encoding"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/emmansun/gmsm/sm3"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A Call is what a request has in common with the other rounds of its call. It holds none of the arguments.
type Call struct {
	route *call.Route
	state string // that the request brings
	begun []byte // SM3's state, after all of a digest's input but a round's own state
}

// Of takes a request that may be a round. However its arguments are laid out, it is of the same call.
func Of(c *call.Call) *Call {
	arguments := jsontext.Value(slices.Clone(c.Operation.Arguments))
	if len(arguments) == 0 {
		arguments = jsontext.Value("{}")
	}
	_ = arguments.Format(jsontext.ReorderRawObjects(true)) // they were checked
	list, _ := json.Marshal([]any{c.Caller.Principal, c.Route.Path, c.Operation.Name, c.Operation.Resource, string(arguments)})
	list[len(list)-1] = ',' // a state is its last element
	hash := sm3.New()
	hash.Write(list)
	begun, _ := hash.(encoding.BinaryMarshaler).MarshalBinary()
	return &Call{c.Route, c.Operation.Round.State, begun}
}

func (c *Call) rules() mcp.Protocol { return c.route.Protocol.(mcp.Protocol) }

// digest binds a state to its caller and its call.
func (c *Call) digest(state string) string {
	hash := sm3.New()
	_ = hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(c.begun)
	quoted, _ := json.Marshal(state)
	hash.Write(append(quoted, ']'))
	return hex.EncodeToString(hash.Sum(nil))
}
