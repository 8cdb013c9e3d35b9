package mcp

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An OlderSession is what a client of an older revision and its server agreed on.
// Its ID spells that out, so that a session outlasts a restart of the adapter.
type OlderSession struct {
	ID        string
	Revision  string
	Abilities Abilities
	// Lists are those whose changes the server tells of, and Subscribes says that it tells of resources' too.
	Lists      []string
	Subscribes bool
}

// readSession takes an ID that it did not make for one that states nothing.
func readSession(header map[string]string) OlderSession {
	s := OlderSession{ID: header[SessionHeader]}
	if parts := strings.Split(s.ID, "."); len(parts) >= 3 {
		abilities, _ := strconv.ParseUint(parts[2], 10, 8)
		s.Revision, s.Abilities, s.Subscribes = parts[1], Abilities(abilities), slices.Contains(parts[3:], "subscribe")
		s.Lists = slices.DeleteFunc(slices.Clone(changingLists), func(list string) bool { return !slices.Contains(parts[3:], list) })
	}
	s.Revision = cmp.Or(header[versionHeader], s.Revision, revisionOfAudio) // the last that had no header
	return s
}

// ListsChanged returns the notifications that cover whatever change to a list was missed.
func (s OlderSession) ListsChanged() (news [][]byte) {
	for _, list := range s.Lists {
		news = append(news, request(nil, listChanged(list), nil))
	}
	return news
}

// A Legacy is a request of a client of an older revision: a message, a batch of them, or a GET or DELETE of its session.
type Legacy struct {
	Session OlderSession
	// Batch has the messages of one, which only 2025-03-26 allows.
	Batch [][]byte
	// Reply is set if the message is the client's response to a question.
	Reply *Inbound

	message
}

// MaxBatch is the most messages in a batch.
const MaxBatch = 100

// maxSessionID is far above the length of those that Begin makes. The adapter keeps IDs in memory.
const maxSessionID = 256

// ReadLegacy returns nothing for a request of Revision, and for one that is malformed, since Decode explains those.
func ReadLegacy(r call.Request) (*Legacy, *call.Fault) {
	if r.Header[versionHeader] == Revision {
		return nil, nil
	}
	l := &Legacy{Session: readSession(r.Header)}
	var fault *call.Fault
	switch body := bytes.TrimSpace(r.Body); {
	case r.Method == http.MethodGet || r.Method == http.MethodDelete:
		if l.Session.ID == "" {
			return nil, nil
		}
	case r.Method != http.MethodPost || r.CheckJSON() != nil:
		return nil, nil
	case body[0] == '[' && l.Session.Revision <= revisionOfAudio:
		if l.Batch = slices.Collect(jsonscan.Elements(body)); len(l.Batch) == 0 || len(l.Batch) > MaxBatch {
			return nil, call.BadRequest("a batch has from 1 to %d messages", MaxBatch)
		} else if slices.ContainsFunc(l.Batch, func(m []byte) bool { return jsonscan.Get(m, "params", "_meta", versionKey) != nil }) {
			return nil, nil
		}
	case jsonscan.Get(body, "method") == nil && jsonscan.Get(body, "id") != nil:
		l.Reply = new(ReadInbound(body))
	default:
		if l.message, fault = readMessage(r); fault != nil || l.meta(versionKey) != nil {
			return nil, nil
		}
	}
	if l.method == initialize {
		l.Session = OlderSession{Revision: jsonscan.TextAt(l.params, "protocolVersion"), Abilities: abilitiesIn(l.param("capabilities"))}
		if !slices.Contains(olderRevisions, l.Session.Revision) {
			l.Session.Revision = olderRevisions[0]
		}
	} else if len(l.Session.ID) > maxSessionID {
		fault = call.BadRequest("%s may have at most %d characters", SessionHeader, maxSessionID)
	} else if !slices.Contains(olderRevisions, l.Session.Revision) {
		fault = call.Faultf(http.StatusBadRequest, codeBadVersion, "the client speaks MCP %.64q, and what would work is %s", l.Session.Revision, Served)
		fault.Data = call.Object{"supported": append([]string{Revision}, olderRevisions...), "requested": fmt.Sprintf("%.64s", l.Session.Revision)}
	}
	return l, fault
}

// ID is nil for a notification, none of which is for the server.
func (l *Legacy) ID() []byte { return l.id }

// Method is empty for what is not one request or notification.
func (l *Legacy) Method() string { return l.method }

// Text returns a parameter that is a string.
func (l *Legacy) Text(name string) string { return jsonscan.TextAt(l.params, name) }

// Cancels returns the id of the request that a notification gives up, if it does.
func (l *Legacy) Cancels() []byte {
	if l.method != Cancelled {
		return nil
	}
	return l.param("requestId")
}

// LogLevel returns the one that SetLevel asks for.
func (l *Legacy) LogLevel() (string, *call.Fault) {
	if level := l.Text("level"); slices.Contains(logLevels, level) {
		return level, nil
	}
	return "", badParams(fmt.Errorf("level must be one of %s", strings.Join(logLevels, ", ")))
}

// Check refuses a method that has no counterpart in Revision.
func (l *Legacy) Check() *call.Fault {
	if l.method == initialize || (Outbound{Method: l.method}).IsOlder() {
		return nil
	}
	return faultUnknownMethod
}

// Request returns the translation. The log level may be empty.
func (l *Legacy) Request(mirrors Mirrors, logLevel string) (header map[string]string, body []byte) {
	method, params := l.method, l.params
	meta := with(with(l.param("_meta"), versionKey, jsonscan.Quote(Revision)), capabilitiesKey, l.Session.Abilities.capabilities().JSON())
	if logLevel != "" {
		meta = with(meta, logLevelKey, jsonscan.Quote(logLevel))
	}
	if method == initialize {
		method, params, meta = Discover, nil, with(meta, clientKey, l.param("clientInfo"))
	}
	header = mirrors.headers(l.param("arguments"))
	header[versionHeader], header[methodHeader] = Revision, method
	if named := methods[method]; named != "" && jsonscan.TextAt(params, named) != "" {
		header[nameHeader] = encodeHeader(jsonscan.TextAt(params, named))
	}
	return header, request(l.id, method, with(params, "_meta", meta))
}

func (l *Legacy) another(id []byte, method string, params []byte) *Legacy {
	return &Legacy{Session: l.Session, message: message{id: id, method: method, params: params}}
}

// ListTools returns a request of the same client for a page of tools. The cursor is raw, and nil for the first.
func (l *Legacy) ListTools(cursor []byte) *Legacy {
	return l.another(l.id, ListTools, with(nil, "cursor", cursor))
}

// Listen returns a request of the same client for news of its session's lists, and of these resources.
func (l *Legacy) Listen(resources []string) *Legacy {
	return l.another(jsonscan.Quote(Listen), Listen, call.Object{"notifications": Interest{Lists: l.Session.Lists, Resources: resources}.filter()}.JSON())
}

// A Question is what a round of input asks, as a request that the client can answer.
type Question struct {
	Key         string
	ID, Request []byte
	method      string
}

var faultNeedsInput = call.Faultf(http.StatusBadRequest, "needs_input", "the server asks for input that this client did not declare, or would not give")

// Questions returns those of a response that asks for input, each under a new id.
func (l *Legacy) Questions(response Inbound) (questions []Question, asks bool, _ *call.Fault) {
	if jsonscan.TextAt(response.result, "resultType") != inputRequired {
		return nil, false, nil
	}
	for key, asked := range jsonscan.Members(jsonscan.Get(response.result, "inputRequests")) {
		q := Question{Key: string(key), ID: jsonscan.Quote(rand.Text()), method: jsonscan.TextAt(asked, "method")}
		if !l.Session.Abilities.Answer(q.method) || jsonscan.TextAt(asked, "params", "mode") == "url" {
			return nil, true, faultNeedsInput
		}
		q.Request = request(q.ID, q.method, jsonscan.Get(asked, "params"))
		questions = append(questions, q)
	}
	return questions, true, nil
}

// WithInput returns the next round of a call, given the response that asked and the client's reply to each question.
func (l *Legacy) WithInput(response Inbound, questions []Question, replies []Inbound) (*Legacy, *call.Fault) {
	var inputs []byte
	for i, q := range questions {
		if replies[i].result == nil { // a round has no way to bring an error
			return nil, faultNeedsInput
		}
		inputs = with(inputs, q.Key, replies[i].result)
	}
	return l.another(l.id, l.method, with(with(l.params, "inputResponses", inputs), "requestState", jsonscan.Get(response.result, "requestState"))), nil
}

// Begin returns the ID of the session that a response to initialize begins. It is empty for an error, or another method.
func (l *Legacy) Begin(response Inbound) string {
	if l.method != initialize || response.result == nil {
		return ""
	}
	parts := []string{rand.Text(), l.Session.Revision, strconv.Itoa(int(l.Session.Abilities))}
	parts = append(parts, ChangesToldOf(response.result).Lists...)
	if promises(jsonscan.Get(response.result, "capabilities"), "resources", "subscribe") {
		parts = append(parts, "subscribe")
	}
	return strings.Join(parts, ".")
}

// Initialises reports whether the client is connecting.
func (l *Legacy) Initialises() bool { return l.method == initialize }

// FindMirrors looks for a tool in the response to ListTools. If it is not there, next is any further page's cursor.
func FindMirrors(response []byte, name string) (_ Mirrors, next []byte) {
	for tool := range jsonscan.Elements(jsonscan.Get(response, "result", "tools")) {
		if jsonscan.TextAt(tool, "name") == name {
			mirrors, _ := ReadMirrors(jsonscan.Get(tool, "inputSchema")) // with none, the server's refusal stands
			return mirrors, nil
		}
	}
	if next = jsonscan.Get(response, "result", "nextCursor"); jsonscan.Text(next) == nil {
		return nil, nil
	}
	return nil, next
}
