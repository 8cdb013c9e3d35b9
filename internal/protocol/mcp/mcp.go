// Package mcp reads the Model Context Protocol over Streamable HTTP.
package mcp

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// The methods that the gateway acts on. Only CallTool may create a task.
const (
	CallTool      = "tools/call"
	ListTools     = "tools/list"
	ListPrompts   = "prompts/list"
	ListTemplates = "resources/templates/list"
	GetPrompt     = "prompts/get"
	ReadResource  = "resources/read"
	Complete      = "completion/complete"
	GetTask       = "tasks/get"
	UpdateTask    = "tasks/update"
	CancelTask    = "tasks/cancel"
	Discover      = "server/discover"
	Listen        = "subscriptions/listen"

	Cancelled = "notifications/cancelled" // the only notification
)

// methods lists what may pass, with the parameter that names its resource.
var methods = map[string]string{
	Discover:         "",
	ListTools:        "",
	CallTool:         "name",
	ListPrompts:      "",
	GetPrompt:        "name",
	"resources/list": "",
	ListTemplates:    "",
	ReadResource:     "uri",
	Complete:         "",
	Listen:           "",
	GetTask:          "taskId",
	UpdateTask:       "taskId",
	CancelTask:       "taskId",
	Cancelled:        "",
}

// Protocol implements call.Protocol. Its fields are the gateway's alone.
type Protocol struct {
	// Origins are the web pages that may call.
	Origins Origins
	// MaxRounds is how often one call may be repeated with input, each time within InputTimeout.
	MaxRounds    int
	InputTimeout time.Duration
	// A subscription is ended after ListenIdle without an event, or after ListenLifetime.
	ListenIdle, ListenLifetime time.Duration
	// Sessions is the most that are kept at a server of an older revision, each for SessionIdle after its last use.
	Sessions    int
	SessionIdle time.Duration
}

var faultUnknownMethod = call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "this method is not served")

// Decode implements call.Protocol.
func (Protocol) Decode(r call.Request) (call.Operation, *call.Fault) {
	m, fault := readMessage(r)
	op := call.Operation{Method: r.Method, RPCID: m.id}
	if fault == nil {
		fault = m.checkVersion(r.Header)
	}
	if fault != nil {
		return op, fault
	}
	if _, listed := methods[m.method]; !listed {
		return op, faultUnknownMethod
	}
	if op.Name = m.method; (m.id == nil) != (m.method == Cancelled) {
		return op, call.BadRequest("a request needs an id, and a notification may have none")
	}
	if m.id != nil && !echoes(m.id) {
		return op, call.BadRequest("id must be a string, or an integer of 64 bits without a fraction or exponent")
	}
	if err := m.describe(&op); err != nil {
		return op, badParams(err)
	}
	if m.method == ReadResource && climbs(op.Resource) || climbs(op.Completes.URI) || slices.ContainsFunc(op.Subscribes, climbs) {
		return op, badParams(errors.New("a URI may have no . or .. segment, and no control character"))
	}
	if fault := checkHeaders(r.Header, op); fault != nil {
		return op, fault
	}
	if len(op.Tasks) > 0 && !op.TakesTasks {
		return op, NeedsTasks
	}
	return op, nil
}

// climbs reports whether a server might resolve a URI to another than the policy saw. URL parsers drop tabs and line ends.
var climbs = regexp.MustCompile(`(?i)(/|\\|%2f|%5c)(\.|%2e){1,2}([/\\?#]|%2f|%5c| *$)|[\x00-\x1f]`).MatchString

// describe says what the parameters ask for.
func (m message) describe(op *call.Operation) (err error) {
	op.TakesTasks = jsonscan.Get(m.meta(capabilitiesKey), "extensions", tasksExtension) != nil
	op.Answers = m.param("inputResponses")
	op.Acts = m.method == CallTool || m.method == UpdateTask || m.method == CancelTask
	if op.Acts {
		op.Content = content(m.params)
	}
	if m.method == Listen {
		if op.Tasks, err = m.listenedTo("taskIds"); err == nil {
			op.Subscribes, err = m.listenedTo("resourceSubscriptions")
		}
		return err
	}
	if m.method == Complete {
		op.Completes, err = m.reference()
		return err
	}
	named := methods[m.method]
	if named == "" {
		return nil
	}
	if op.Resource, err = m.requiredText(named); named == "taskId" {
		op.Tasks, op.Cancels = []string{op.Resource}, m.method == CancelTask
		return err
	}
	if m.method == CallTool {
		op.Tool = op.Resource
	}
	op.Arguments = m.param("arguments")
	op.Round = &call.Round{State: string(jsonscan.Text(m.param("requestState")))}
	op.Round.Continues = op.Round.State != "" || op.Answers != nil
	return err
}

// ArgumentsAt is where a request has a tool's arguments.
var ArgumentsAt = call.Place{"params", "arguments"}
