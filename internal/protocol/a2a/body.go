package a2a

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// PushRefused answers any request for a webhook, which would carry events past the seals.
var PushRefused = call.Faultf(http.StatusBadRequest, call.CodePushRefused, "push notifications are not sealed, so they are not served")

// All but the first are names from before 1.0, which some servers still read.
var pushMembers = []string{"taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"}

func readBody(op *call.Operation, r call.Request) *call.Fault {
	if fault := r.CheckJSON(); fault != nil {
		return fault
	}
	body, s, read := bytes.TrimSpace(r.Body), lookupShape, checkNamesOneTask
	if IsSend(*op) {
		s, read = sendShape, readSend
	}
	if err := s.check(body, "the body"); err != nil {
		return call.BadRequest("%v", err)
	}
	tenant, err := jsonscan.PickText(body, "tenant")
	if err != nil {
		return call.BadRequest("%v", err)
	}
	return cmp.Or(read(op, body), nameTenant(op, tenant))
}

func readSend(op *call.Operation, body []byte) *call.Fault {
	message, configuration := jsonscan.Present(body, "message"), jsonscan.Present(body, "configuration")
	for _, name := range pushMembers {
		if jsonscan.Present(configuration, name) != nil {
			return PushRefused
		}
	}
	var taskErr, contextErr, idErr, partsErr, referencesErr error
	op.Resource, taskErr = jsonscan.PickText(message, "taskId")
	op.Context, contextErr = jsonscan.PickText(message, "contextId")
	op.MessageID, idErr = jsonscan.PickText(message, "messageId")
	op.URLs, partsErr = partURLs(jsonscan.Present(message, "parts"))
	op.Tasks, referencesErr = taskIDs(jsonscan.Present(message, "referenceTaskIds"))
	if err := cmp.Or(taskErr, contextErr, idErr, partsErr, referencesErr); err != nil {
		return call.BadRequest("%v", err)
	}
	if op.Context != "" && !call.ValidID(op.Context) {
		return call.BadRequest("contextId must be at most %d printable ASCII characters", call.MaxID)
	}
	early := jsonscan.Present(configuration, "returnImmediately")
	op.ReturnsEarly = early != nil && string(early) != "false"
	return nil
}

var errReferences = errors.New("referenceTaskIds must be a list of strings")

// taskIDs stops at one more than a request may name.
func taskIDs(list []byte) (ids []string, _ error) {
	if list != nil && list[0] != '[' {
		return nil, errReferences
	}
	for id := range jsonscan.Elements(list) {
		if id[0] != '"' {
			return nil, errReferences
		} else if ids = append(ids, string(jsonscan.Text(id))); len(ids) > call.MaxTasks {
			break
		}
	}
	return ids, nil
}

func partURLs(parts []byte) (urls []string, err error) {
	for part := range jsonscan.Elements(parts) {
		contents := 0
		for name, value := range jsonscan.Members(part) {
			switch name := string(name); {
			case string(value) == "null":
			case name == "url":
				urls = append(urls, string(jsonscan.Text(value)))
				contents++
			case name == "text", name == "raw", name == "data":
				contents++
			}
		}
		if contents > 1 { // servers differ in which they take
			return nil, errors.New("a part may hold only one of text, raw, url and data")
		}
	}
	return urls, nil
}

// checkNamesOneTask refuses a body from which a server might take another task than the path's.
func checkNamesOneTask(op *call.Operation, body []byte) *call.Fault {
	if id, err := jsonscan.PickText(body, "id"); err != nil || id != "" && id != op.Resource {
		return call.BadRequest("the body's id must be the task in the path")
	}
	return nil
}
