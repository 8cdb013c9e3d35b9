package mcp

import (
	"bytes"
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// Follow implements call.Protocol. A stream is finished by the response to its request.
func (Protocol) Follow(op call.Operation) call.Follower {
	return &follower{id: bytes.Clone(op.RPCID)}
}

type follower struct {
	id    []byte
	stage call.Stage
}

func (f *follower) Stage() call.Stage { return f.stage }

func (f *follower) Observe(data []byte) {
	var answers, ours bool
	for name, value := range jsonscan.Members(data) {
		switch string(name) {
		case "method": // a notification, usually told by its first few bytes
			return
		case "result", "error":
			answers = true
		case "id":
			ours = sameID(value, f.id)
		}
	}
	if answers && ours && json.Valid(data) {
		f.stage = call.Finished
	}
}

// sameID allows for a server that escapes a string another way.
func sameID(a, b []byte) bool {
	if bytes.HasPrefix(a, []byte(`"`)) && bytes.HasPrefix(b, []byte(`"`)) {
		a, b = jsonscan.Text(a), jsonscan.Text(b)
	}
	return bytes.Equal(a, b)
}
