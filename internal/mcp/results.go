package mcp

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// CreatedTask returns the task that a response announces, if it does.
func CreatedTask(response []byte) (id string, created bool) {
	result := jsonscan.Get(response, "result")
	return textAt(result, "taskId"), textAt(result, "resultType") == "task"
}

// TaskUnknown is the TaskStatus of one that the server does not know.
const TaskUnknown = "unknown"

// TaskStatus reads the response to tasks/get.
func TaskStatus(response []byte) string {
	if string(jsonscan.Get(response, "error", "code")) == "-32602" {
		return TaskUnknown
	}
	return textAt(response, "result", "status")
}

const inputRequired = "input_required"

// AsksForInput returns the state with which a response wants its call repeated, if it does.
func AsksForInput(response []byte) (state string, asks bool) {
	result := jsonscan.Get(response, "result")
	if textAt(result, "resultType") != inputRequired {
		return "", false
	}
	return textAt(result, "requestState"), true
}

// HasResult reports whether a response is no error.
func HasResult(response []byte) bool { return jsonscan.Get(response, "result") != nil }

// RefusesHeaders reports whether a response says that the headers do not mirror the body.
func RefusesHeaders(response []byte) bool {
	return string(jsonscan.Get(response, "error", "code")) == strconv.Itoa(numbers[codeHeaderMismatch])
}

// PinVersion makes the response to Discover offer only the revision that is served.
func PinVersion(response []byte) []byte {
	offered := jsonscan.Get(response, "result", "supportedVersions")
	if !bytes.Contains(offered, []byte(`"`+revision+`"`)) {
		return response
	}
	return splice(response, offered, []byte(`["`+revision+`"]`))
}

// Readdress makes a stored response answer the request with that id.
func Readdress(response, id []byte) []byte {
	old := jsonscan.Get(response, "id")
	if old == nil || id == nil {
		return response
	}
	return splice(response, old, id)
}

// splice returns a copy of a text in which a slice of it is replaced.
func splice(text, part, replacement []byte) []byte {
	at := cap(text) - cap(part)
	return slices.Concat(text[:at], replacement, text[at+len(part):])
}

// content is the parameters without _meta, which like the id differs in a retry.
func content(params []byte) (parts [][]byte) {
	for name, value := range jsonscan.Members(params) {
		if string(name) != "_meta" {
			parts = append(parts, name, value)
		}
	}
	return parts
}
