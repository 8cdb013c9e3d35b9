package a2a

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// A webhook would carry events past the seals.
var pushRefused = call.Faultf(http.StatusBadRequest, call.CodePushRefused, "push notifications are not sealed, so they are not served")

func readSend(op *call.Operation, body []byte) *call.Fault {
	send, sendErr := jsonscan.Pick(body, "message", "configuration")
	if sendErr != nil {
		return call.BadRequest("%v", sendErr)
	}
	var taskErr, contextErr, idErr error
	op.Resource, taskErr = jsonscan.PickText(send[0], "taskId")
	op.Context, contextErr = jsonscan.PickText(send[0], "contextId")
	op.MessageID, idErr = jsonscan.PickText(send[0], "messageId")
	references, referencesErr := jsonscan.Pick(send[0], "referenceTaskIds")
	// The second is the name before 1.0, which some servers still read.
	settings, settingsErr := jsonscan.Pick(send[1], "taskPushNotificationConfig", "pushNotificationConfig", "returnImmediately")
	if err := errors.Join(taskErr, contextErr, idErr, referencesErr, settingsErr); err != nil {
		return call.BadRequest("%v", err)
	}
	if references[0] != nil && json.Unmarshal(references[0], &op.Tasks) != nil {
		return call.BadRequest("referenceTaskIds must be a list of strings")
	}
	if settings[0] != nil || settings[1] != nil {
		return pushRefused
	}
	if op.Context != "" && !call.ValidID(op.Context) {
		return call.BadRequest("contextId must be at most %d printable ASCII characters", call.MaxID)
	}
	op.ReturnsEarly = settings[2] != nil && string(settings[2]) != "false"
	return nil
}

// checkNamesOneTask refuses a body from which a server might take another task than the path's.
func checkNamesOneTask(op *call.Operation, r call.Request) *call.Fault {
	if len(r.Body) == 0 {
		return nil
	}
	if fault := r.CheckJSON(); fault != nil {
		return fault
	}
	if id, err := jsonscan.PickText(r.Body, "id"); err != nil || id != "" && id != op.Resource {
		return call.BadRequest("the body's id must be the task in the path")
	}
	return nil
}
