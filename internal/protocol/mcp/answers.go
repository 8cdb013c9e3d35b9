package mcp

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// Answers reports whether an event is the response to the request with that id,
// which is what completes a stream. It allocates nothing for a notification.
func Answers(data, id []byte) bool {
	answered, isResponse := responseID(data)
	return isResponse && answered != nil && sameID(answered, id) && json.Valid(data)
}

// IsResult reports whether an event is a successful response, to whichever request.
func IsResult(data []byte) bool {
	_, isResponse := responseID(data)
	return isResponse && HasResult(data)
}

// PlainlyNotifies is a quick test for how nearly all notifications begin. Such an event is no response.
func PlainlyNotifies(data []byte) bool {
	return bytes.HasPrefix(data, []byte(`{"jsonrpc":"2.0","method":"`)) || bytes.HasPrefix(data, []byte(`{"method":"`))
}

func responseID(data []byte) (id []byte, isResponse bool) {
	for name, value := range jsonscan.Members(data) {
		switch string(name) {
		case "method": // a notification, usually told by its first few bytes
			return nil, false
		case "result", "error":
			isResponse = true
		case "id":
			id = value
		}
	}
	return id, isResponse
}

// echoes reports whether a server will give an id back as it is. Servers answer 1.0, 1e0 and even 1.5 as 1.
func echoes(id []byte) bool {
	n, _ := strconv.ParseInt(string(id), 10, 64)
	return id[0] == '"' || strconv.FormatInt(n, 10) == string(id)
}

// sameID allows for a server that escapes a string another way.
func sameID(a, b []byte) bool {
	if bytes.HasPrefix(a, []byte(`"`)) && bytes.HasPrefix(b, []byte(`"`)) {
		a, b = jsonscan.Text(a), jsonscan.Text(b)
	}
	return bytes.Equal(a, b)
}
