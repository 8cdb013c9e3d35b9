package mcp

import (
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// The notifications that translation acts on.
const (
	Progress        = "notifications/progress"
	LogMessage      = "notifications/message"
	ResourceUpdated = "notifications/resources/updated"
	TaskNews        = "notifications/tasks"
	acknowledged    = "notifications/subscriptions/acknowledged"
)

// An Inbound is a server's message, of any revision. Its slices point into Data.
type Inbound struct {
	Data []byte
	// Method is empty for a response, and ID is nil for a notification.
	Method string
	ID     []byte

	params, result, failure []byte
}

// ReadInbound looks at a message once. What is not JSON-RPC has neither a method nor an answer.
func ReadInbound(data []byte) Inbound {
	m := Inbound{Data: data}
	for name, value := range jsonscan.Members(data) {
		switch string(name) {
		case "method":
			if m.Method = Progress; string(jsonscan.Text(value)) != Progress { // the bulk of a stream allocates nothing
				m.Method = string(jsonscan.Text(value))
			}
		case "id":
			m.ID = value
		case "params":
			m.params = value
		case "result":
			m.result = value
		case "error":
			m.failure = value
		}
	}
	return m
}

// Answers reports whether it is the response to the request with that id.
func (m Inbound) Answers(id []byte) bool {
	return m.Method == "" && (m.result != nil || m.failure != nil) && sameID(m.ID, id)
}

// Asks reports whether it is a request of the server's.
func (m Inbound) Asks() bool { return m.Method != "" && m.ID != nil }

// ProgressToken returns the raw token of a progress notification, or nil.
func (m Inbound) ProgressToken() []byte {
	if m.Method != Progress {
		return nil
	}
	return jsonscan.Get(m.params, "progressToken")
}

// IsNews reports whether it tells of a change to a list or a resource, and so belongs to a subscription.
func (m Inbound) IsNews() bool { return m.Method == ResourceUpdated || listOf(m.Method) != "" }

// Dispatched reports whether a response came from the method itself, and not from a transport that turned the request away.
func (m Inbound) Dispatched() bool {
	code := string(jsonscan.Get(m.failure, "code"))
	return m.result != nil || code != "" && code != "-32000" && code != "-32001" && code != "-32600" && code != "-32022"
}

// Complaint returns a response's error, or all of a body that has none.
func (m Inbound) Complaint() []byte {
	if m.failure == nil {
		return m.Data
	}
	return m.failure
}

// Decline returns the response to a request of the server's that no client will see. A ping gets its pong.
func (m Inbound) Decline() []byte {
	if m.Method == Ping {
		return respond(m.ID, call.Object{})
	}
	return Refuse(m.ID, call.Faultf(http.StatusNotFound, call.CodeUnknownOperation,
		"this request cannot reach the client: it must be a kind that the client declared, and belong to one running call"))
}

// changingLists are the features whose lists may change.
var changingLists = []string{"tools", "prompts", "resources"}

func listChanged(list string) string { return "notifications/" + list + "/list_changed" }

func listOf(method string) string {
	if !strings.HasSuffix(method, "/list_changed") {
		return ""
	}
	for _, list := range changingLists {
		if method == listChanged(list) {
			return list
		}
	}
	return ""
}

// AllListsChanged returns the news that covers whatever change was missed.
func AllListsChanged() (news []Inbound) {
	for _, data := range (OlderSession{Lists: changingLists}).ListsChanged() {
		news = append(news, ReadInbound(data))
	}
	return news
}
