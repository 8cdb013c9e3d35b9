package guard

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const subscriptionID = "io.modelcontextprotocol/subscriptionId"

// A shape lists the members to keep. One without a shape of its own is kept unless it is an object or a list.
type shape map[string]shape

var (
	taskProgress = shape{"id": nil, "taskId": nil, "contextId": nil, "status": {"state": nil, "timestamp": nil}}
	a2aProgress  = shape{"task": taskProgress, "statusUpdate": taskProgress}
	mcpProgress  = shape{"jsonrpc": nil, "method": nil, "params": {
		"progressToken": nil, "progress": nil, "total": nil, "uri": nil, "requestId": nil, "_meta": {subscriptionID: nil},
		"taskId": nil, "status": nil, "createdAt": nil, "lastUpdatedAt": nil, "ttlMs": nil, "pollIntervalMs": nil,
	}}
	mcpNews = []string{"notifications/progress", "notifications/tasks", "notifications/resources/updated", "notifications/cancelled"}
)

func (s shape) keep(object []byte) []byte {
	return jsonscan.Rewrite(object, func(name, value []byte) []byte {
		switch inner, listed := s[string(name)]; {
		case listed && inner != nil:
			return inner.keep(value)
		case listed && value[0] != '{' && value[0] != '[':
			return value
		}
		return nil
	})
}

func progressOfA2A(data []byte, recorded bool) []byte {
	switch event, err := a2a.ReadEvent(data); {
	case err != nil:
		return nil
	case !recorded, event.State == a2a.Completed: // a lone message or error is the final result too
		return data
	case event.Kind == a2a.Snapshot, event.Kind == a2a.StatusUpdate:
		return a2aProgress.keep(data)
	}
	return nil
}

func progressOfMCP(data []byte, _ bool) []byte {
	method := string(jsonscan.Text(jsonscan.Get(data, "method")))
	switch {
	case !json.Valid(data):
		return nil
	case method == "" && (jsonscan.Get(data, "result") != nil || jsonscan.Get(data, "error") != nil),
		method == "notifications/subscriptions/acknowledged",
		method == "notifications/tasks" && string(jsonscan.Get(data, "params", "status")) == `"completed"`:
		return data
	case slices.Contains(mcpNews, method), strings.HasSuffix(method, "/list_changed"):
		return mcpProgress.keep(data)
	}
	return nil
}
