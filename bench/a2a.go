package bench

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const agentTarget = "/a2a/"

// message returns an A2A send. A streaming one starts a task, which the source names after the message.
func (p *partner) message(id string, streams bool) question {
	verb, accept := "send", "application/json"
	if streams {
		verb, accept = "stream", "text/event-stream"
	}
	if p.older {
		const body = `{"jsonrpc":"2.0","id":1,"method":"message/%s","params":{"message":{"kind":"message","messageId":%q,"role":"user","parts":[{"kind":"text","text":"Begin."}]}}}`
		return question{agentTarget, fmt.Sprintf(body, verb, id), http.Header{"Accept": {accept}}}
	}
	const body = `{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":"Begin."}]}}`
	return question{agentTarget + "message:" + verb, fmt.Sprintf(body, id), http.Header{"Accept": {accept}, "A2a-Version": {"1.0"}}}
}

// taskEvents are the event that opens an A2A task, and those that follow it.
func taskEvents(id string, size int) (first, rest shape) {
	const working = `%q,"contextId":%[1]q,"status":{"state":"TASK_STATE_WORKING"},"metadata":{"note":"`
	return padded(fmt.Sprintf(`{"task":{"id":`+working, id), ``, `"}}}`, size),
		padded(fmt.Sprintf(`{"statusUpdate":{"taskId":`+working, id), ``, `"}}}`, size)
}

func taskID(stream int) string { return fmt.Sprintf("task-%07d", stream) }

// namedAfter returns a send's messageId, without the caller's suffix that a gateway adds.
func namedAfter(send []byte) string {
	id := jsonscan.Text(jsonscan.Get(send, "message", "messageId"))
	return string(id[:min(len(id), len(taskID(0)))])
}

// agentReply answers a whole send. It makes no task, so that recording one hides nothing else.
func agentReply(size int) shape {
	return padded(`{"message":{"messageId":"reply","role":"ROLE_AGENT","parts":[{"text":"`, ``, `"}]}}`, size)
}

const rpcResult = `{"jsonrpc":"2.0","id":1,"result":`

var olderNames = strings.NewReplacer(
	`{"task":{`, rpcResult+`{"kind":"task",`, `{"statusUpdate":{`, rpcResult+`{"kind":"status-update",`, `{"message":{`, rpcResult+`{"kind":"message",`,
	"TASK_STATE_WORKING", "working", "ROLE_AGENT", "agent", `{"text"`, `{"kind":"text","text"`,
)

// olderA2A returns an A2A answer as JSON-RPC of 0.3 has it.
func (s shape) olderA2A() shape {
	if strings.HasPrefix(s.beforeNumber, `{"statusUpdate"`) {
		s.afterTime = strings.TrimSuffix(s.afterTime, "}}") + `,"final":false}}`
	}
	s.beforeNumber = olderNames.Replace(s.beforeNumber)
	return s
}

// serveAgent speaks HTTP+JSON 1.0, without a card.
func (s *source) serveAgent(w http.ResponseWriter, r *http.Request, body []byte) {
	switch r.URL.Path {
	case agentTarget + "message:send":
		serveWhole(w, s.result)
	case agentTarget + "message:stream":
		first, rest := taskEvents(namedAfter(body), s.workload.eventBytes)
		s.serveEndless(w, first, rest)
	default:
		http.NotFound(w, r)
	}
}

// serveOlderAgent speaks only JSON-RPC of 0.3, which takes the most translation.
func (s *source) serveOlderAgent(w http.ResponseWriter, r *http.Request, body []byte) {
	switch method := string(jsonscan.Text(jsonscan.Get(body, "method"))); {
	case strings.HasSuffix(r.URL.Path, call.CardPath):
		_, _ = io.WriteString(w, `{"url":"http://source`+agentTarget+`","protocolVersion":"0.3.0"}`)
	case r.URL.Path != agentTarget:
		http.NotFound(w, r)
	case method == "message/send":
		serveWhole(w, s.result.olderA2A())
	case method == "message/stream":
		first, rest := taskEvents(namedAfter(jsonscan.Get(body, "params")), s.workload.eventBytes)
		s.serveEndless(w, first.olderA2A(), rest.olderA2A())
	default:
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"no such task"}}`)
	}
}
