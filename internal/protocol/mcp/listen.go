package mcp

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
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
	switch jsonscan.TextAt(event, "method") {
	case TaskNews:
		return s.tasks[jsonscan.TextAt(event, "params", "taskId")]
	case ResourceUpdated:
		uri := jsonscan.TextAt(event, "params", "uri")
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
	return respond(id, call.Object{"resultType": "complete", "_meta": call.Object{subscriptionKey: json.RawMessage(id)}})
}

// An Interest is the lists, resources and tasks whose changes a subscription brings.
type Interest struct{ Lists, Resources, Tasks []string }

func (i Interest) filter() call.Object {
	filter := call.Object{}
	for _, list := range i.Lists {
		filter[list+"ListChanged"] = true
	}
	if len(i.Resources) > 0 {
		filter["resourceSubscriptions"] = i.Resources
	}
	if len(i.Tasks) > 0 {
		filter["taskIds"] = i.Tasks
	}
	return filter
}

// Acknowledge returns the first event of the subscription with that id.
func (i Interest) Acknowledge(id []byte) []byte {
	return request(nil, acknowledged, call.Object{"notifications": i.filter(), "_meta": call.Object{subscriptionKey: json.RawMessage(id)}}.JSON())
}

// Matches returns a test of whether news is of interest.
func (i Interest) Matches() func(Inbound) bool {
	resources := Subscription{resources: setOf(i.Resources)}
	return func(news Inbound) bool {
		return slices.Contains(i.Lists, listOf(news.Method)) || news.Method == ResourceUpdated && resources.Covers(news.Data)
	}
}

// ForSubscription returns news as an event of the subscription with that id, or for nil, as an older revision has it.
func (m Inbound) ForSubscription(id []byte) []byte {
	meta := with(jsonscan.Get(m.params, "_meta"), subscriptionKey, id)
	if string(meta) == "{}" {
		meta = nil
	}
	return request(nil, m.Method, with(m.params, "_meta", meta))
}

// Acknowledges reports whether it begins a subscription, and one that covers a resource unless that is empty.
func (m Inbound) Acknowledges(resource string) bool {
	var resources []string
	_ = json.Unmarshal(jsonscan.Get(m.params, "notifications", "resourceSubscriptions"), &resources) // none for any other value
	return m.Method == acknowledged && (resource == "" || slices.Contains(resources, resource))
}
