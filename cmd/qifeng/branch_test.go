package main

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A branch is a set-up in front of a scripted bank, which serves all three routes.
//
// A message or a tool call whose "task" is given begins a task of that ID, which runs until it is cancelled.
// Any other message is run once for each ID, whoever sends it.
type branch struct {
	*setup
	sync.Mutex
	tools     []string // their definitions
	card      string
	stubborn  bool     // it cancels nothing
	calls     int      // of tools
	ran       []string // the messages' IDs; a task's is its place here
	context   string   // of the latest message
	cancelled []string
}

func newBranch(t *testing.T, tools ...string) *branch {
	b := &branch{tools: tools}
	b.setup = initialise(t, b)
	return b
}

func (b *branch) locked(do func()) {
	b.Lock()
	defer b.Unlock()
	do()
}

func textAt(body []byte, path ...string) string {
	return string(jsonscan.Text(jsonscan.Get(body, path...)))
}

func (b *branch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var answer string
	if b.locked(func() { answer = b.card }); answer != "" && strings.HasSuffix(strings.ToLower(r.URL.Path), "card.json") {
		_, _ = io.WriteString(w, answer)
		return
	} else if testbed.AnswerProbe(w, r) {
		return
	}
	body, _ := io.ReadAll(r.Body)
	var stays bool
	switch b.Lock(); {
	case r.URL.Path == "/mcp":
		answer, stays = b.serveMCP(body)
	case strings.HasPrefix(r.URL.Path, "/a2a/"):
		answer, stays = b.serveA2A(r.URL.Path, body)
	default:
		answer = fmt.Sprintf(`{"key":%q}`, r.Header.Get("Idempotency-Key"))
	}
	if b.Unlock(); stays {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	if _, _ = io.WriteString(w, answer); stays {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

func (b *branch) serveMCP(body []byte) (answer string, stays bool) {
	result, task := `{}`, textAt(body, "params", "taskId")
	switch textAt(body, "method") {
	case "tools/list":
		result = `{"tools":[` + strings.Join(b.tools, ",") + `]}`
	case "prompts/list":
		return ": thinking\n\n", true
	case "tools/call":
		b.calls, result = b.calls+1, `{"content":[{"type":"text","text":"done for 13812345678"}]}`
		if task = textAt(body, "params", "arguments", "task"); task != "" {
			result = fmt.Sprintf(`{"resultType":"task","taskId":%q,"status":"working"}`, task)
		}
	case "tasks/cancel":
		b.cancel(task)
	case "tasks/get":
		result = fmt.Sprintf(`{"taskId":%q,"status":%q}`, task, map[bool]string{false: "working", true: "cancelled"}[slices.Contains(b.cancelled, task)])
	}
	return string(mcp.Respond(jsonscan.Get(body, "id"), []byte(result))), false
}

func (b *branch) serveA2A(target string, body []byte) (answer string, stays bool) {
	id, verb, _ := strings.Cut(path.Base(target), ":")
	var n int
	if task := textAt(body, "message", "metadata", "task"); task != "" {
		return "data: " + testbed.Task(task, "WORKING") + "\n\n", true
	} else if id == "message" {
		b.context = textAt(body, "message", "contextId")
		if n = slices.Index(b.ran, textAt(body, "message", "messageId")); n < 0 {
			n, b.ran = len(b.ran), append(b.ran, textAt(body, "message", "messageId"))
		}
		if answer = `{"task":` + b.done(n) + `}`; verb == "stream" {
			return "data: " + answer + "\n\n", true
		}
		return answer, false
	} else if id == "tasks" {
		return `{"tasks":[` + b.done(0) + "," + b.done(len(b.ran)-1) + `]}`, false
	} else if _, err := fmt.Sscanf(id, "t%d", &n); err == nil {
		return b.done(n), false
	} else if verb == "cancel" {
		b.cancel(id)
	}
	return testbed.BareTask(id, map[bool]string{false: "WORKING", true: "CANCELED"}[slices.Contains(b.cancelled, id)]), false
}

func (b *branch) done(n int) string {
	return fmt.Sprintf(`{"id":"t%d","contextId":"c%[1]d","status":{"state":"TASK_STATE_COMPLETED"},"history":[{"role":"ROLE_USER","messageId":%q}]}`, n, b.ran[n])
}

func (b *branch) cancel(task string) {
	if !b.stubborn && !slices.Contains(b.cancelled, task) {
		b.cancelled = append(b.cancelled, task)
	}
}

// awaitCancelled requires that these tasks, and no others, have been cancelled since it was last called.
func (b *branch) awaitCancelled(gateway *process, since *int, tasks ...string) {
	b.t.Helper()
	for _, task := range tasks {
		testkit.Eventually(b.t, task+" has stopped", func() bool {
			return slices.ContainsFunc(strings.Split(gateway.stderr.String(), "\n"), func(line string) bool {
				return strings.Contains(line, "it has stopped") && strings.Contains(line, " task="+task+" ")
			})
		})
	}
	b.Lock()
	defer b.Unlock()
	if got := slices.Sorted(slices.Values(b.cancelled[*since:])); !slices.Equal(got, slices.Sorted(slices.Values(tasks))) {
		b.t.Errorf("cancelled %q, want %q", got, tasks)
	}
	*since = len(b.cancelled)
}

// A customer signs as one app.
type customer struct {
	t       testing.TB
	address string
	partner *config.Adapter
}

func (s *setup) customer() customer { return customer{s.t, s.gateway, s.partner} }

// addRival registers a second app, which may do anything.
func (s *setup) addRival() customer {
	s.run(0, "", "key", "generate", s.path("rival/sign"))
	s.run(0, "", "app", "add", "-c", s.path("gateway.yaml"), "rival", "--signing-key", s.path("rival/sign.pub.pem"), "--operation", "*", "--account", "*")
	text := strings.NewReplacer("demo-partner", "rival", "partner/sign", "rival/sign").Replace(s.read("adapter.yaml"))
	return customer{s.t, s.gateway, testkit.Must(config.LoadAdapter(s.write("rival.yaml", text)))}
}

func (c customer) sign(request, body string, headers ...string) *testbed.Request {
	method, target, _ := strings.Cut(request, " ")
	return testbed.Sign(c.partner, method, target, body, headers...)
}

// ask returns the status, a space and the body.
func (c customer) ask(request, body string, headers ...string) string {
	conn := testbed.Dial(c.t, c.address)
	defer func() { _ = conn.Close() }()
	answer := conn.Send(c.sign(request, body, headers...).Wire())
	return fmt.Sprint(answer.StatusCode, " ", string(testkit.Must(io.ReadAll(answer.Body))))
}

// gets requires an answer that matches.
func (c customer) gets(pattern, request, body string, headers ...string) {
	c.t.Helper()
	matches(c.t, c.ask(request, body, headers...), "(?s)^"+pattern)
}

func (c customer) calls(pattern, tool, arguments string) {
	c.t.Helper()
	c.gets(pattern, "POST /mcp", toolCall(tool, arguments))
}

func toolCall(tool, arguments string) string {
	return testbed.MCP(1, "tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`)
}

// begins starts an A2A task with this metadata, and leaves once it has seen the first event.
func (c customer) begins(metadata string) {
	request, conn := c.sign("POST /a2a/message:stream", `{"message":{"messageId":"m","metadata":`+metadata+`}}`), testbed.Dial(c.t, c.address)
	testkit.Must(testbed.Verifier(c.partner, request.SignedRequest).Stream(conn.Send(request.Wire()).Body).Next())
	_ = conn.Close()
}

const (
	boundTools = `catalogue:
  - {tools: [statement], class: {level: A2, impact: L1}, bind: {accounts: [account]}}
  - {tools: [search], class: {level: A2, impact: L1}, bind: {accounts: [account], customers: [customer], optional: [account, customer]}}
  - {tools: [pay], class: {level: A2, impact: intent}, bind: {amounts: [amount], currencies: [currency], currency: CNY}}
`
	mcpRoute, a2aRoute = "  - path: /mcp\n", "  - path: /a2a/\n"
)

// newBoundBranch has a caller of scope SELF, who is the customer C1, holds the accounts A and B, and may spend 10,000 yuan a day.
func newBoundBranch(t *testing.T) *branch {
	b := newBranch(t)
	b.write("tools.yaml", boundTools)
	b.edit("gateway.yaml", `accounts: ["*"]`, "accounts: [A, B]\n        data_scope: SELF\n        customer: C1\n"+
		"        amounts: [{currency: CNY, daily_total: 10000}, {currency: USD, daily_total: 1}]")
	b.edit("gateway.yaml", mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n")
	b.edit("gateway.yaml", a2aRoute, a2aRoute+"    bind: {customers: [message.metadata.customer], amounts: [message.metadata.amount], currency: CNY}\n")
	b.edit("gateway.yaml", "kind: http", "kind: http\n    bind: {accounts: ['?account'], amounts: ['?amount'], currency: CNY, optional: ['?amount']}")
	return b
}

// forbid has the policy refuse what meets a condition, from the next reload on.
func (s *setup) forbid(kind, condition string) {
	s.write("policy.cedar", s.read("policy.cedar")+"forbid (principal, action, resource is "+kind+") when { "+condition+" };\n")
}

// pinTools makes the MCP route a closed one, which is polled only when something prompts it.
func (s *setup) pinTools(names string) {
	s.write("tools.yaml", "catalogue: [{tools: ["+names+"], class: {level: A1, impact: L1}}]")
	s.edit("gateway.yaml", mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml, pins: pins.json, closed: true, poll: 1h}\n")
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
}
