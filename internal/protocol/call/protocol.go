package call

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// A Protocol is what the gateway and the adapter must know about a kind of route.
type Protocol interface {
	// Decode reads a request. With a Fault it still returns what it learnt, for
	// the error's sake.
	Decode(Request) (Operation, *Fault)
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
	// Header is sent upstream besides the request's own. It may be shared.
	Header map[string]string
	// Resource is the tool, prompt, URI or task that is named, if any.
	Resource string
	// Tool is the Resource of a tool call.
	Tool string
	// RPCID is the JSON-RPC id as it was sent.
	RPCID []byte

	// Tasks and Context are all that it names and the caller must own.
	Tasks   []string
	Context string
	// Accounts are those that it names, where its route says to look.
	Accounts []string
	// Customers and Amounts are bound like them.
	Customers, Amounts []string
	// Currency is that of the Amounts, if it is known.
	Currency string
	Omits    Omissions
	sums     map[source]money.Decimal
	// Answers are an MCP request's inputResponses, raw.
	Answers []byte
	// Arguments are an MCP tool's or prompt's, raw. TakesTasks says that the client opted in to a task for an answer.
	Arguments  []byte
	TakesTasks bool
	// Searches says that a list of tools is to have those that its Arguments ask for.
	Searches bool
	// Round is set for the MCP methods that may ask for input.
	Round *Round
	// Subscribes has the MCP resources that it asks for news of.
	Subscribes []string
	// Completes is what an MCP completion is for.
	Completes Reference
	// Acts says that it may change something, so an Idempotency-Key applies.
	Acts bool
	// Cancels says that it does nothing but cancel its task.
	Cancels bool
	// AnswersWhole says that it cannot be answered with a stream.
	AnswersWhole bool
	// Content is what a retry must repeat, besides the target.
	Content [][]byte

	// Tenant is the one that an A2A request names, in its path, query or body.
	Tenant string
	// URLs, MessageID and ReturnsEarly are those of an A2A send.
	URLs         []string
	MessageID    string
	ReturnsEarly bool
}

// A Round is one request of a call that may take several.
type Round struct {
	// Continues says that it brings input or State, which is what the upstream gave last.
	Continues bool
	State     string
}

// The most bytes in the ID of a task or context, and the most tasks in a request.
const (
	MaxID    = 512
	MaxTasks = 1000
)

// ValidID reports whether an ID can be kept in the ledger, and named in a seal.
func ValidID[Text string | []byte](id Text) bool {
	return len(id) > 0 && len(id) <= MaxID && Printable(id)
}

// Printable reports whether a record of the profile can hold the text.
func Printable[Text string | []byte](text Text) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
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

// A Reference names a prompt, or else a resource or its template.
type Reference struct{ Prompt, URI string }
