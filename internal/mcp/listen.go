package mcp

import (
	"encoding/json"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// A Subscription is the tasks and resources that a listener was authorised for.
type Subscription struct{ tasks, resources map[string]bool }

// SubscriptionOf returns what a Listen operation names.
func SubscriptionOf(op call.Operation) Subscription {
	return Subscription{setOf(op.Tasks), setOf(op.Subscribes)}
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// Covers is false for news of any other task or resource. A resource covers those below it.
func (s Subscription) Covers(event []byte) bool {
	switch textAt(event, "method") {
	case "notifications/tasks":
		return s.tasks[textAt(event, "params", "taskId")]
	case "notifications/resources/updated":
		uri := textAt(event, "params", "uri")
		for !s.resources[uri] && !s.resources[uri+"/"] {
			slash := strings.LastIndexByte(uri, '/')
			if slash < 0 {
				return false
			}
			uri = uri[:slash]
		}
	}
	return true
}

// EndOfListen returns the response with which a server ends a subscription gracefully.
func EndOfListen(id []byte) []byte {
	return respond(id, call.Object{"resultType": "complete", "_meta": call.Object{metaPrefix + "subscriptionId": json.RawMessage(id)}})
}

func respond(id []byte, result any) []byte {
	return call.Object{"jsonrpc": "2.0", "id": json.RawMessage(id), "result": result}.JSON()
}

func textAt(object []byte, path ...string) string {
	return string(jsonscan.Text(jsonscan.Get(object, path...)))
}
