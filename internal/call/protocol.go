package call

import (
	"encoding/json"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// A Protocol is what the gateway and the adapter must know about a kind of route.
type Protocol interface {
	// Decode reads a request. With a Fault it still returns what it learnt, for
	// the error's sake.
	Decode(Request) (Operation, *Fault)
	// Follow returns a new observer of one stream of this operation.
	Follow(Operation) Follower
	// ErrorBody renders a fault as the JSON body of a whole response.
	ErrorBody(Operation, *Fault) []byte
	// ErrorEvent renders a fault within a stream, if the protocol has a way.
	ErrorEvent(Operation, *Fault) (sse.Event, bool)
}

// An Operation is what a request asks for.
type Operation struct {
	// Name is the MCP method, the A2A operation, or the HTTP method.
	Name string
	// Method is the HTTP method to send upstream.
	Method string
	// Resource is the tool, prompt, URI or task that is named, if any.
	Resource string
	// RPCID is the JSON-RPC id as it was sent.
	RPCID []byte
}

// A Follower watches a stream for the protocol's own ending.
type Follower interface {
	// Observe must neither keep data nor allocate for an ordinary event.
	Observe(data []byte)
	Stage() Stage
}

// A Stage says what it would mean if a stream ended now.
type Stage int

// The stages.
const (
	Running   Stage = iota // any ending is an upstream error
	MayEnd                 // a clean ending is complete, and more may come
	Finishing              // it is complete, but a closing event may follow
	Finished               // it is complete, and nothing more counts
)

// A Fault is an error that we, and not the upstream, give to an agent.
type Fault struct {
	Status int
	// Code is a stable name in snake case.
	Code string
	// Message quotes no payload, since it is logged and travels in plaintext.
	Message string
}

// The codes that a protocol has its own name or number for.
const (
	CodeBadJSON          = "bad_json"
	CodeBadRequest       = "bad_request"
	CodeUnknownOperation = "unknown_operation"
	CodePushRefused      = "push_refused"
)

// Faultf returns a Fault.
func Faultf(status int, code, format string, args ...any) *Fault {
	return &Fault{status, code, fmt.Sprintf(format, args...)}
}

// Object is a JSON object made of plain values, whose encoding cannot fail.
type Object map[string]any

// JSON encodes the object.
func (o Object) JSON() []byte {
	encoded, err := json.Marshal(o)
	if err != nil {
		panic(err)
	}
	return encoded
}
