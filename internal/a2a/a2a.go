// Package a2a reads the HTTP+JSON binding of A2A 1.0.
package a2a

import (
	"errors"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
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

// A webhook would carry events past the seals.
var pushRefused = call.Faultf(http.StatusBadRequest, call.CodePushRefused, "push notifications are not sealed, so they are not served")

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
	switch op.Name = operations[r.Method+" "+path]; op.Name {
	case "":
		return op, call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this is not an A2A 1.0 operation that is served")
	case SubscribeToTask:
		op.Method = http.MethodPost // the specification has both verbs, and every SDK takes this one
	case SendMessage, SendStreamingMessage:
		if fault := r.CheckJSON(); fault != nil {
			return op, fault
		}
		taskID, pushes, err := readSend(r.Body)
		if err != nil {
			return op, call.BadRequest("%v", err)
		}
		if op.Resource = taskID; pushes {
			return op, pushRefused
		}
	}
	return op, nil
}

func readSend(body []byte) (taskID string, pushes bool, err error) {
	send, err := jsonscan.Pick(body, "message", "configuration")
	if err != nil {
		return "", false, err
	}
	taskID, messageErr := jsonscan.PickText(send[0], "taskId")
	// The second is the name before 1.0, which some servers still read.
	webhooks, configurationErr := jsonscan.Pick(send[1], "taskPushNotificationConfig", "pushNotificationConfig")
	if err := errors.Join(messageErr, configurationErr); err != nil {
		return "", false, err
	}
	return taskID, webhooks[0] != nil || webhooks[1] != nil, nil
}
