package mcp

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// CreatedTask returns the task that a response announces, if it does.
func CreatedTask(response []byte) (id string, created bool) {
	result := jsonscan.Get(response, "result")
	return jsonscan.TextAt(result, "taskId"), jsonscan.TextAt(result, "resultType") == "task"
}

// TaskUnknown is the TaskStatus of one that the server does not know.
const TaskUnknown = "unknown"

// TaskStatus reads the response to tasks/get.
func TaskStatus(response []byte) string {
	if string(jsonscan.Get(response, "error", "code")) == "-32602" {
		return TaskUnknown
	}
	return jsonscan.TextAt(response, "result", "status")
}

const inputRequired = "input_required"

// AsksForInput returns the state with which a response wants its call repeated, if it does.
func AsksForInput(response []byte) (state string, asks bool) {
	result := jsonscan.Get(response, "result")
	if jsonscan.TextAt(result, "resultType") != inputRequired {
		return "", false
	}
	return jsonscan.TextAt(result, "requestState"), true
}

// HasResult reports whether a response is no error.
func HasResult(response []byte) bool { return jsonscan.Get(response, "result") != nil }

// RefusesHeaders reports whether a response says that the headers do not mirror the body.
func RefusesHeaders(response []byte) bool {
	return string(jsonscan.Get(response, "error", "code")) == strconv.Itoa(numbers[codeHeaderMismatch])
}

// Offered returns the revisions that a response to Discover lists, or one that refuses a revision.
func Offered(response []byte) (revisions []string) {
	for _, list := range [][]byte{jsonscan.Get(response, "result", "supportedVersions"), jsonscan.Get(response, "error", "data", "supported")} {
		for revision := range jsonscan.Elements(list) {
			revisions = append(revisions, string(jsonscan.Text(revision)))
		}
	}
	return revisions
}

// PinVersion makes the response to Discover offer only the revision that is served.
func PinVersion(response []byte) []byte {
	if !slices.Contains(Offered(response), Revision) {
		return response
	}
	return splice(response, jsonscan.Get(response, "result", "supportedVersions"), []byte(`["`+Revision+`"]`))
}

// WithoutInstructions returns a response to Discover with none. It returns nil for what is no JSON object, and so cannot be searched.
func WithoutInstructions(response []byte) []byte {
	if response = bytes.TrimSpace(response); !json.Valid(response) || response[0] != '{' {
		return nil
	}
	return jsonscan.Rewrite(response, func(name, value []byte) []byte {
		if bytes.EqualFold(name, []byte("result")) && value[0] == '{' {
			return jsonscan.Without(value, "instructions")
		}
		return value
	})
}

// Readdress makes a stored response answer the request with that id.
func Readdress(response, id []byte) []byte {
	old := jsonscan.Get(response, "id")
	if old == nil || id == nil {
		return response
	}
	return splice(response, old, id)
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
