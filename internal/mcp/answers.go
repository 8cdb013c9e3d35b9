package mcp

import (
	"bytes"
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// Answers reports whether an event is the response to the request with that id,
// which is what completes a stream. It allocates nothing for a notification.
func Answers(data, id []byte) bool {
	var answers, ours bool
	for name, value := range jsonscan.Members(data) {
		switch string(name) {
		case "method": // a notification, usually told by its first few bytes
			return false
		case "result", "error":
			answers = true
		case "id":
			ours = sameID(value, id)
		}
	}
	return answers && ours && json.Valid(data)
}

// sameID allows for a server that escapes a string another way.
func sameID(a, b []byte) bool {
	if bytes.HasPrefix(a, []byte(`"`)) && bytes.HasPrefix(b, []byte(`"`)) {
		a, b = jsonscan.Text(a), jsonscan.Text(b)
	}
	return bytes.Equal(a, b)
}
