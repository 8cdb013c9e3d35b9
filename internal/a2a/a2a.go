// Package a2a reads the HTTP+JSON binding of A2A 1.0.
package a2a

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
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
	op := call.Operation{Method: r.Method, Header: statesVersion}
	fault := readPath(&op, r.Path)
	op.Cancels = op.Name == CancelTask
	op.Acts = op.Cancels || IsSend(op)
	op.AnswersWhole = op.Name != SendStreamingMessage && op.Name != SubscribeToTask
	if op.Name == SubscribeToTask {
		op.Method = http.MethodPost // the specification has both verbs, and every SDK takes this one
	}

	path, query, _ := strings.Cut(r.Target, "?")
	if fault == nil && escapedLetter.MatchString(path) {
		fault = call.BadRequest("the path escapes a letter")
	}
	if fault == nil {
		fault = readQuery(&op, query, r.Header)
	}
	if fault == nil && (IsSend(op) || len(r.Body) > 0) {
		fault = readBody(&op, r)
	}
	if op.Content = [][]byte{r.Body}; op.Resource != "" {
		op.Tasks = append(op.Tasks, op.Resource)
	}
	return op, fault
}

// IsSend reports whether an operation carries a message to the agent.
func IsSend(op call.Operation) bool { return op.Name == SendMessage || op.Name == SendStreamingMessage }

// AsksForCard reports whether an operation's answer is an agent card.
func AsksForCard(op call.Operation) bool {
	return op.Name == GetAgentCard || op.Name == GetExtendedAgentCard
}

func readPath(op *call.Operation, path string) *call.Fault {
	first, rest, nested := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	var tenant string
	if nested && first != "tasks" && !strings.HasSuffix(path, call.CardPath) {
		tenant, path = first, "/"+rest
	}
	if below, ok := strings.CutPrefix(path, "/tasks/"); ok {
		if end := strings.IndexAny(below+"/", "/:"); end > 0 {
			op.Resource, path = below[:end], "/tasks/{id}"+below[end:]
		}
	}
	if strings.HasPrefix(path, "/tasks/{id}/pushNotificationConfigs") {
		return pushRefused
	}
	if op.Name = operations[op.Method+" "+path]; op.Name == "" {
		return call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this is not an A2A 1.0 operation that is served")
	}
	return nameTenant(op, tenant)
}
