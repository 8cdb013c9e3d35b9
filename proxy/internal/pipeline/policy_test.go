package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const cancelTask = "POST /a2a/tasks/t:cancel"

var toolCall = testbed.MCP(1, "tools/call", `{"name":"pay","arguments":{"account":"A"}}`)

// A movingPolicy is the starter policy, less what a test takes away.
type movingPolicy struct {
	policy.PDP
	sync.Mutex
	refused []string // each the start of "ACTION TYPE ID"
	silent  bool
	batches []int
}

func (p *movingPolicy) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	p.Lock()
	defer p.Unlock()
	if p.batches = append(p.batches, len(questions)); p.silent {
		return nil, errors.New("no answer")
	}
	decisions, err := p.PDP.Decide(ctx, questions)
	for i, q := range questions {
		asked := fmt.Sprint(q.Action, " ", q.Resource.Type, " ", q.Resource.ID)
		if slices.ContainsFunc(p.refused, func(start string) bool { return strings.HasPrefix(asked, start) }) {
			decisions[i].Allow = false
		}
	}
	return decisions, err
}

func (p *movingPolicy) refuse(questions ...string) {
	p.Lock()
	defer p.Unlock()
	p.refused = questions
}

func (p *movingPolicy) silence(silent bool) {
	p.Lock()
	defer p.Unlock()
	p.silent = silent
}

// over puts it in front of another policy.
func (p *movingPolicy) over(pdp policy.PDP) policy.PDP {
	p.Lock()
	defer p.Unlock()
	p.PDP = pdp
	return p
}

// startGoverned registers a service with the accounts A and B, in a company that has an administrator and a clerk.
func startGoverned(t *testing.T, recheck time.Duration, changes ...func(*config.Gateway)) (agent, *movingPolicy) {
	policy := new(movingPolicy)
	return startAgent(t, testbed.Options{Policy: policy.over, Config: func(c *config.Gateway) {
		c.Policy.Recheck = recheck
		c.Routes[0].Bind.Accounts = call.Places{{"params", "arguments", "account"}}
		c.Routes[1].Bind.Accounts = call.Places{{"message", "metadata", "account"}}
		c.Routes[2].Bind = call.Bindings{Accounts: call.Places{{"?account"}}, Optional: call.Places{{"?account"}}}
		own := &grantOf(c, devsetup.AppID).Caller
		own.Tenant, own.Accounts = "acme", []string{"A", "B"}
		addApp(c, "clerk")
		addApp(c, "admin").Caller.Roles = []string{"company_admin"}
		outsider := &grantOf(c, "rival").Caller
		outsider.Tenant, outsider.Roles = "other", []string{"company_admin"}
		for _, change := range changes {
			change(c)
		}
	}}), policy
}

func about(account string) string {
	return `{"message":{"messageId":"m","metadata":{"account":"` + account + `"}}}`
}

// waitingTask leaves the task t waiting for input, and returns its first cursor.
func (a agent) waitingTask(body string) string {
	a.t.Helper()
	asks := status("t", "INPUT_REQUIRED")
	s, v := a.send(body, of(working, asks))
	v.Close()
	cursor := s.sees(a.t, "1 "+working).String()
	s.sees(a.t, "2 "+asks, "complete")
	return cursor
}

func TestEachOperationIsDecidedOnItsResources(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	cursor := a.waitingTask(about("A"))
	rpc := func(method, params string) string {
		return testbed.MCP(1, method, params)
	}
	a.answered("POST /mcp", toolCall, 200, `{"jsonrpc":"2.0","id":1,"result":{"resultType":"task","taskId":"m"}}`)
	for _, c := range []struct {
		request, body string
		questions     []string
	}{
		{"GET /a2a/extendedAgentCard", "", of("discover route /a2a/")},
		{"GET /a2a/tasks", "", of("list route /a2a/")},
		{wholeSend, about("B"), of("submit route /a2a/", "submit account B")},
		{wholeSend, newTask, of("submit account A", "submit account B")},
		{wholeSend, `{"message":{"contextId":"c-t","metadata":{"account":"B"}}}`, of("submit account A")},
		{wholeSend, `{"message":{"referenceTaskIds":["t"]}}`, of("read task t", "fetch_artifacts account A")},
		{streamSend, secondTurn, of("add_input task t", "add_input account A")},
		{getTask, "", of("read task t", "read account A")},
		{subscribeTo, "", of("subscribe task t", "replay task t", "replay account A")},
		{cancelTask, "", of("cancel task t", "cancel account A")},
		{"POST /mcp", toolCall, of("call_tool tool pay", "call_tool account A")},
		{"POST /mcp", rpc("tools/list", "{}"), of("list route /mcp")},
		{"POST /mcp", rpc("prompts/get", `{"name":"p"}`), of("get_prompt prompt p")},
		{"POST /mcp", rpc("resources/read", `{"uri":"u"}`), of("read_resource resource u")},
		{"POST /mcp", rpc("completion/complete", `{"ref":{"type":"ref/prompt","name":"p"}}`), of("list route /mcp", "get_prompt prompt p")},
		{"POST /mcp", rpc("completion/complete", `{"ref":{"type":"ref/resource","uri":"u"}}`), of("read_resource resource u")},
		{"POST /mcp", rpc("tasks/get", `{"taskId":"m"}`), of("read task m", "fetch_artifacts account A")},
		{"POST /mcp", rpc("tasks/update", `{"taskId":"m"}`), of("add_input task m")},
		{"POST /mcp", rpc("tasks/cancel", `{"taskId":"m"}`), of("cancel task m")},
		{"POST /mcp", rpc("subscriptions/listen", `{"notifications":{"taskIds":["m"],"resourceSubscriptions":["u"]}}`),
			of("listen route /mcp", "subscribe task m", "read_resource resource u")},
		{"GET /http/?account=A", "", of("request route /http/", "request account A")},
	} {
		for _, question := range c.questions {
			policy.refuse(question)
			a.refuses("403 does not allow", c.request, c.body, "Last-Event-ID", cursor)
		}
	}
	policy.refuse("submit account B", "read account B") // which the task does not concern
	a.answered(getTask, "", 200, "{}")
}

func TestSilentPolicyRefuses(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	policy.silence(true)
	a.refuses("503 policy service", wholeSend, newTask)
	if head, _ := a.call("GET", "/http/", ""); head.Headers["retry-after"] != "1" {
		t.Errorf("got %+v", head)
	}
}

func TestServiceIsHeldToItsGrant(t *testing.T) {
	a, policy := startGoverned(t, time.Hour, func(c *config.Gateway) {
		grantOf(c, devsetup.AppID).Operations = call.Permits{{"/mcp", "tools/call", "pay"}, {"/http/", "GET", "*"}}
		addApp(c, "lapsed").NotAfter = time.Now()
		addApp(c, "keyed")
		clear(c.Partners["keyed"].Services)
	})
	policy.over(lenientPolicy{})
	a.answered("POST /mcp", toolCall, 200, "{}")
	a.refuses("403 grant", "POST /mcp", strings.Replace(toolCall, "pay", "close", 1))
	a.refuses("403 grant", "POST /http/", "")
	a.refuses("403 grant", wholeSend, newTask)
	a.refuses("403 does not allow", "POST /mcp", strings.Replace(toolCall, `"A"`, `["A","C"]`, 1))
	a.refuses("403 does not allow", "GET /http/?account=A&Account[0]=C", "")
	a.refuses("400 spelt another way", "POST /mcp", strings.Replace(toolCall, `"A"`, `"A","ACCOUNT":"C"`, 1))
	a.refuses("400 must be a string", "POST /mcp", strings.Replace(toolCall, `"A"`, `7e0`, 1))
	a.refuses("400 malformed", "GET /http/?x=1;account=C", "")
	a.as("lapsed").refuses("403 grant_expired", "GET /http/", "")
	a.as("keyed").refuses("401 no_token", "GET /http/", "")
	a.refuses("401 invalid_token", "GET /http/", "", "Authorization", "Bearer x") // no falling back to the grant
}

type lenientPolicy struct{}

func (lenientPolicy) Version() string { return "lenient" }

func (lenientPolicy) Decide(_ context.Context, questions []policy.Question) ([]policy.Decision, error) {
	return slices.Repeat([]policy.Decision{{Allow: true}}, len(questions)), nil
}

func TestCreatorLosesTheTaskWithItsAccount(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	key := of("Idempotency-Key", "k")
	a.answered(wholeSend, newTask, 200, task("t", "COMPLETED"), key...) // it names no account, so it may concern both
	a.answered(wholeSend, about("B"), 200, task("u", "COMPLETED"))
	a.Stop()
	grantOf(a.Config.Gateway, devsetup.AppID).Caller.Accounts = []string{"B"}
	a.Restart()

	for _, request := range []string{getTask, subscribeTo, cancelTask} {
		a.refuses("403 PERMISSION_DENIED", request, "")
	}
	a.refuses("403 PERMISSION_DENIED", wholeSend, newTask, key...)
	page := `{"tasks":[` + testbed.BareTask("t", "COMPLETED") + "," + testbed.BareTask("u", "COMPLETED") + `]}`
	listed := later(func() string { return a.whole("GET /a2a/tasks", "") })
	a.expect("GET /a2a/tasks?pageSize=100").Answer(200, page)
	if got := listed(); strings.Contains(got, `"t"`) || !strings.Contains(got, `"u"`) {
		t.Errorf("got %s", got)
	}
}

func TestOnlyItsCompanysAdministratorCancelsAnothersTask(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	s, _ := a.send(about("A"), of(working))
	s.sees(t, "1 "+working)
	for _, app := range []string{"clerk", "rival"} {
		a.as(app).refuses("404 TASK_NOT_FOUND", cancelTask, "")
	}
	a.as("admin").refuses("404 TASK_NOT_FOUND", getTask, "")
	got := a.as("admin").answered(cancelTask, "", 200, `{"id":"t","contextId":"c","status":{"state":"TASK_STATE_CANCELED","message":1},"history":[1],"artifacts":[1]}`)
	if want := `200 {"contextId":"c","id":"t","status":{"state":"TASK_STATE_CANCELED"}}`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestArtifactsAreWithheld(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	policy.refuse("fetch_artifacts account A")
	const (
		bare  = `{"id":"t","status":{"state":"TASK_STATE_WORKING"}}`
		whole = `{"id":"t","artifacts":[{"artifactId":"secret"}],"status":{"state":"TASK_STATE_WORKING"}}`
	)
	s, v := a.send(about("A"), of(`{"task":`+whole+`}`, chunk("t", "secret")))
	s.sees(t, `1 {"task":`+bare+`}`)
	if event, err := s.Next(); err != nil || !event.Withheld || event.Cursor.Seq != 2 {
		t.Errorf("got %+v, %v", event, err)
	}
	if event, err := a.stream(subscribeTo, "").Next(); err != nil || strings.Contains(string(event.Data), "secret") {
		t.Errorf("got %+v, %v", event, err)
	}
	if got := a.answered(getTask, "", 200, whole); got != "200 "+bare {
		t.Errorf("got %s", got)
	}
	listed := later(func() string { return a.whole("GET /a2a/tasks", "") })
	a.expect("GET /a2a/tasks?pageSize=100").Answer(200, `{"tasks":[`+whole+`]}`)
	if got := listed(); !strings.Contains(got, bare) {
		t.Errorf("got %s", got)
	}
	v.Send(status("t", "COMPLETED")).Close()
	s.sees(t, "3 "+status("t", "COMPLETED"), "complete")

	policy.refuse() // the ledger had them all along
	done := strings.Replace(whole, "WORKING", "COMPLETED", 1)
	if got := a.answered(getTask, "", 200, done); got != "200 "+done {
		t.Errorf("got %s", got)
	}
}

func TestUpstreamConcurrencyIsCapped(t *testing.T) {
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Routes[2].Concurrency = 1 }})
	opened := later(func() stream { return a.stream("GET /http/", "") })
	v := a.expect("GET /http/").Send("x")
	s := opened()
	key := of("Idempotency-Key", "k")
	if head, _ := a.call("POST", "/http/", "", key...); head.Status != 503 || head.Headers["retry-after"] != "1" || a.Forwarded.Load() != 1 {
		t.Errorf("got %+v", head)
	}
	v.Close()
	s.sees(t, "0 x", "complete")
	a.answered("POST /http/", "", 200, "{}", key...) // and the key was not used up
}

func TestNoPolicyOpensAColleaguesTask(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	policy.over(lenientPolicy{})
	a.running()
	if got := a.as("clerk").answered(cancelTask, "", 200, `{"id":"t","status":{},"artifacts":["secret"]}`); !strings.HasPrefix(got, "200") || strings.Contains(got, "secret") {
		t.Errorf("got %s", got)
	}
}
