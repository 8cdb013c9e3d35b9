// Package a2a reads the HTTP+JSON binding of A2A 1.0.
package a2a

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// The operations, under the specification's names.
const (
	GetAgentCard         = "GetAgentCard"
	GetExtendedAgentCard = "GetExtendedAgentCard"
	SendMessage          = "SendMessage"
	SendStreamingMessage = "SendStreamingMessage"
	ListTasks            = "ListTasks"
	GetTask              = "GetTask"
	CancelTask           = "CancelTask"
	SubscribeToTask      = "SubscribeToTask"
)

var operations = map[string]string{
	"GET " + call.CardPath:       GetAgentCard,
	"GET /extendedAgentCard":     GetExtendedAgentCard,
	"POST /message:send":         SendMessage,
	"POST /message:stream":       SendStreamingMessage,
	"GET /tasks":                 ListTasks,
	"GET /tasks/{id}":            GetTask,
	"POST /tasks/{id}:cancel":    CancelTask,
	"GET /tasks/{id}:subscribe":  SubscribeToTask,
	"POST /tasks/{id}:subscribe": SubscribeToTask,
}

// Some routers match a path before they unescape it, and some after. The profile
// refuses escaped delimiters, which leaves escaped letters to tell them apart.
var escapedLetter = regexp.MustCompile(`(?i)%([46][1-9a-f]|[57][0-9a])`)

// Protocol implements call.Protocol. An operation's Resource is its task.
// Decode needs no Rules, which only the gateway has.
type Protocol struct{ Rules }

// Decode implements call.Protocol.
func (Protocol) Decode(r call.Request) (call.Operation, *call.Fault) {
	op, _, fault := ReadHead(r)
	if fault == nil && (IsSend(op) || len(r.Body) > 0) {
		fault = readBody(&op, r)
	}
	if op.Content = [][]byte{r.Body}; op.Resource != "" {
		op.Tasks = append(op.Tasks, op.Resource)
	}
	return op, fault
}

// ReadHead reads all of a request but its body, and also returns its query.
func ReadHead(r call.Request) (op call.Operation, query url.Values, fault *call.Fault) {
	op = call.Operation{Method: r.Method, Header: statesVersion}
	fault = readPath(&op, r.Path)
	op.Cancels = op.Name == CancelTask
	op.Acts = op.Cancels || IsSend(op)
	op.AnswersWhole = op.Name != SendStreamingMessage && op.Name != SubscribeToTask
	if op.Name == SubscribeToTask {
		op.Method = http.MethodPost // the specification has both verbs, and every SDK takes this one
	}

	path, text, _ := strings.Cut(r.Target, "?")
	query, err := url.ParseQuery(text)
	switch {
	case fault != nil:
	case escapedLetter.MatchString(path):
		fault = call.BadRequest("the path escapes a letter")
	case err != nil:
		fault = call.BadRequest("the query is malformed")
	default:
		fault = readQuery(&op, query, r.Header)
	}
	return op, query, fault
}

// IsSend reports whether an operation carries a message to the agent.
func IsSend(op call.Operation) bool { return op.Name == SendMessage || op.Name == SendStreamingMessage }

// AsksForCard reports whether an operation's answer is an agent card.
func AsksForCard(op call.Operation) bool {
	return op.Name == GetAgentCard || op.Name == GetExtendedAgentCard
}

const pushPath = "/pushNotificationConfigs"

func readPath(op *call.Operation, path string) *call.Fault {
	if strings.HasSuffix(path, call.OlderCardPath) {
		return VersionFault("looks for a card where A2A 0.2 had it")
	}
	first, rest, nested := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	var tenant string
	if nested && first != "tasks" && !strings.HasSuffix(path, call.CardPath) {
		tenant, path = first, "/"+rest
	}
	if below, ok := strings.CutPrefix(path, "/tasks/"); ok {
		segment, _, _ := strings.Cut(below, "/")
		if op.Resource, _ = cutVerb(segment); op.Resource != "" {
			path = "/tasks/{id}" + below[len(op.Resource):]
		}
	}
	if strings.HasPrefix(path, "/tasks/{id}"+pushPath) {
		return PushRefused
	}
	if op.Name = operations[op.Method+" "+path]; op.Name == "" {
		return call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this is not an operation of A2A 1.0 over HTTP+JSON; %s", whatIsServed)
	}
	return nameTenant(op, tenant)
}
