// Package a2a reads the HTTP+JSON binding of A2A 1.0.
package a2a

import (
	"net/http"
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

// Protocol implements call.Protocol. An operation's Resource is its task.
type Protocol struct{}

// Decode implements call.Protocol.
func (Protocol) Decode(r call.Request) (call.Operation, *call.Fault) {
	op, path := call.Operation{Method: r.Method}, r.Path
	if below, ok := strings.CutPrefix(path, "/tasks/"); ok {
		if end := strings.IndexAny(below+"/", "/:"); end > 0 {
			op.Resource, path = below[:end], "/tasks/{id}"+below[end:]
		}
	}
	if strings.HasPrefix(path, "/tasks/{id}/pushNotificationConfigs") {
		return op, pushRefused
	}
	var fault *call.Fault
	switch op.Name = operations[r.Method+" "+path]; op.Name {
	case "":
		return op, call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this is not an A2A 1.0 operation that is served")
	case SubscribeToTask:
		op.Method = http.MethodPost // the specification has both verbs, and every SDK takes this one
	case SendMessage, SendStreamingMessage:
		if fault = r.CheckJSON(); fault == nil {
			fault = readSend(&op, r.Body)
		}
		op.Acts = true
	case CancelTask:
		op.Acts, op.Cancels, fault = true, true, checkNamesOneTask(&op, r)
	case GetTask:
		fault = checkNamesOneTask(&op, r)
	}
	op.AnswersWhole = op.Name != SendStreamingMessage && op.Name != SubscribeToTask
	if op.Content = [][]byte{r.Body}; op.Resource != "" {
		op.Tasks = append(op.Tasks, op.Resource)
	}
	return op, fault
}
