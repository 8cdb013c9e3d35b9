package mcp

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// CreatedTask returns the task that a response announces, if it does.
func CreatedTask(response []byte) (id string, created bool) {
	result := jsonscan.Get(response, "result")
	return string(jsonscan.Text(jsonscan.Get(result, "taskId"))), string(jsonscan.Text(jsonscan.Get(result, "resultType"))) == "task"
}

// Readdress makes a stored response answer the request with that id.
func Readdress(response, id []byte) []byte {
	old := jsonscan.Get(response, "id")
	if old == nil || id == nil {
		return response
	}
	at := cap(response) - cap(old) // old is a part of response
	return slices.Concat(response[:at], id, response[at+len(old):])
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
