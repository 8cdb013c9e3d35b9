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

// listsIn returns those that a filter asks for news of.
func listsIn(filter []byte) (lists []string) {
	for _, list := range changingLists {
		if string(jsonscan.Get(filter, list+"ListChanged")) == "true" {
			lists = append(lists, list)
		}
	}
	return lists
}

// textsAt returns a list of strings, and none for any other value.
func textsAt(object []byte, path ...string) (texts []string) {
	_ = json.Unmarshal(jsonscan.Get(object, path...), &texts)
	return texts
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
	resources := textsAt(m.params, "notifications", "resourceSubscriptions")
	return m.Method == acknowledged && (resource == "" || slices.Contains(resources, resource))
}

// ChangesToldOf returns the lists whose changes a server announces, by the result of Discover.
func ChangesToldOf(discovery []byte) (i Interest) {
	for _, list := range changingLists {
		if promises(jsonscan.Get(discovery, "capabilities"), list, "listChanged") {
			i.Lists = append(i.Lists, list)
		}
	}
	return i
}

// Request returns the gateway's own for such a subscription.
func (i Interest) Request() (header map[string]string, body []byte) {
	return ownRequest(Listen, call.Object{"notifications": i.filter()})
}

// OutdatedBy returns the methods whose lists a server's message says have changed.
func OutdatedBy(message []byte) (methods []string) {
	if !MayOutdate(message) {
		return nil
	}
	feature := listOf(jsonscan.TextAt(message, "method"))
	for method, list := range Lists {
		if list.feature == feature {
			methods = append(methods, method)
		}
	}
	return methods
}

// MayOutdate is a quick test, which is false for nearly all messages that outdate no list.
func MayOutdate(message []byte) bool { return jsonscan.MayHave(message, "_changed") }
