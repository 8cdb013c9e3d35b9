package mcp

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An Outbound is a checked request on its way to a server of an older revision.
// It translates what comes back for it, too.
type Outbound struct {
	Method string
	// ID is nil for a notification.
	ID []byte
	// Abilities lack Roots, which older servers ask for outside any call.
	Abilities Abilities
	// State is set on a request that continues a call.
	State string

	params, progressToken []byte
	logLevel              int // or -1
}

// Sent returns what is needed to answer a request, which holds none of its body.
func (o Outbound) Sent() Outbound {
	o.ID, o.progressToken, o.params = bytes.Clone(o.ID), bytes.Clone(o.progressToken), nil
	return o
}

// ReadOutbound reads a body that Decode has passed, or one of the gateway's own.
func ReadOutbound(body []byte) Outbound {
	m := ReadInbound(body)
	meta := jsonscan.Get(m.params, "_meta")
	o := Outbound{
		Method: m.Method, ID: m.ID, Abilities: abilitiesIn(jsonscan.Get(meta, capabilitiesKey)) &^ Roots,
		params: m.params, logLevel: slices.Index(logLevels, jsonscan.TextAt(meta, logLevelKey)),
	}
	if methods[m.Method] != "" {
		o.State = jsonscan.TextAt(m.params, "requestState")
	}
	if token := jsonscan.Get(meta, "progressToken"); token != nil && strings.IndexByte(`"-0123456789`, token[0]) >= 0 { // a string or a number
		o.progressToken = token
	}
	return o
}

// IsOlder reports whether older revisions have the method.
func (o Outbound) IsOlder() bool {
	named, listed := methods[o.Method]
	return listed && named != "taskId" && o.Method != Discover && o.Method != Listen
}

// TakesInput reports whether the call may be answered with a question.
func (o Outbound) TakesInput() bool { return o.Abilities != 0 && methods[o.Method] != "" }

// WantsProgress reports whether the client gave a progress token.
func (o Outbound) WantsProgress() bool { return o.progressToken != nil }

// WantsLogs reports whether the client gave a log level.
func (o Outbound) WantsLogs() bool { return o.logLevel >= 0 }

// Request returns the translation. Its id, which must be unique at the server, is its progress token too.
func (o Outbound) Request(id []byte) []byte {
	return request(id, o.Method, jsonscan.Rewrite(o.params, func(name, value []byte) []byte {
		switch name := string(name); {
		case name == "_meta":
			return o.olderMeta(value, id)
		case name == "inputResponses", name == "requestState":
			return nil
		case strings.EqualFold(strings.Trim(name, "_-"), "task"): // would begin one of 2025-11-25, which nobody owns
			return nil
		}
		return value
	}))
}

func (o Outbound) olderMeta(meta, token []byte) []byte {
	meta = jsonscan.Rewrite(meta, func(name, value []byte) []byte {
		switch {
		case string(name) == "progressToken" && o.WantsProgress():
			return token
		case string(name) == "progressToken", bytes.HasPrefix(name, []byte(metaPrefix)):
			return nil
		}
		return value
	})
	if string(meta) == "{}" {
		return nil
	}
	return meta
}

// Response translates the server's response. Its result keeps every byte, behind the members that Revision adds.
func (o Outbound) Response(m Inbound) (status int, response []byte) {
	if m.result == nil || m.result[0] != '{' {
		return o.failure(m)
	}
	added := `{"resultType":"complete",`
	if _, lists := Lists[o.Method]; lists || o.Method == ReadResource {
		added += `"ttlMs":0,"cacheScope":"private",`
	}
	result, members := m.result, 0
	for name := range jsonscan.Members(m.result) {
		if members++; isNewer(name) { // in its own revision it meant nothing
			result, members = with(result, string(name), nil), members-1
		}
	}
	if members == 0 {
		added = strings.TrimSuffix(added, ",")
	}
	return http.StatusOK, Respond(o.ID, append([]byte(added), result[1:]...))
}

// isNewer is true of a result's members that older revisions lack.
func isNewer(name []byte) bool {
	return string(name) == "resultType" || string(name) == "ttlMs" || string(name) == "cacheScope"
}

func (o Outbound) failure(m Inbound) (status int, response []byte) {
	response, status = Readdress(m.Data, o.ID), http.StatusOK
	switch code := jsonscan.Get(response, "error", "code"); string(code) {
	case "-32601":
		status = http.StatusNotFound
	case "-32002": // an unknown resource
		response = splice(response, code, []byte("-32602"))
	case "-32020", "-32021", "-32022", "-32042": // which a client of Revision would act on, or may not be sent
		response = splice(response, code, []byte("-32603"))
	}
	return status, response
}

// Notification translates one that came for the request with that id. It returns nil if the client did not ask for it.
func (o Outbound) Notification(m Inbound, id []byte) []byte {
	switch m.Method {
	case Progress:
		if token := m.ProgressToken(); o.WantsProgress() && sameID(token, id) {
			return splice(m.Data, token, o.progressToken)
		}
	case LogMessage:
		if o.WantsLogs() && slices.Index(logLevels, jsonscan.TextAt(m.params, "level")) >= o.logLevel {
			return m.Data
		}
	case Cancelled:
	default:
		return m.Data
	}
	return nil
}

// inputKey names the one question of a round.
const inputKey = "input"

// AskForInput returns the response that puts a server's request to the client.
func (o Outbound) AskForInput(question Inbound, state string) []byte {
	asked := with(with(nil, "method", jsonscan.Quote(question.Method)), "params", question.params)
	return Respond(o.ID, with(call.Object{"resultType": inputRequired, "requestState": state}.JSON(), "inputRequests", with(nil, inputKey, asked)))
}

// Input returns the client's answer as the response to the server's request, or nil if it gave none.
func (o Outbound) Input(question Inbound) []byte {
	if answer := jsonscan.Get(o.params, "inputResponses", inputKey); answer != nil && answer[0] == '{' {
		return Respond(question.ID, answer)
	}
	return nil
}

// Interest returns what a Listen asks for, as far as the server tells of it.
func (o Outbound) Interest(server Greeting) (i Interest) {
	asked, capabilities := jsonscan.Get(o.params, "notifications"), jsonscan.Get([]byte(server), "capabilities")
	i.Lists = slices.DeleteFunc(listsIn(asked), func(list string) bool { return !promises(capabilities, list, "listChanged") })
	if server.Subscribes() {
		i.Resources = slices.Compact(slices.Sorted(slices.Values(textsAt(asked, "resourceSubscriptions"))))
	}
	return i
}
