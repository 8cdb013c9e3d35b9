package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const madeTask = `{"jsonrpc":"2.0","id":1,"result":{"resultType":"task","taskId":"m"}}`

// restartWith leaves the caller only these accounts.
func (a agent) restartWith(accounts ...string) {
	a.Stop()
	grantOf(a.Config.Gateway, devsetup.AppID).Caller.Accounts = accounts
	a.Restart()
}

func TestNamedAccountIsDecidedInEveryOperation(t *testing.T) {
	a, _ := startGoverned(t, time.Hour, func(c *config.Gateway) { c.Routes[1].Bind.Accounts = call.Places{{"?account"}} })
	a.answered("POST /mcp", toolCall, 200, madeTask)
	a.answered(wholeSend, newTask, 200, task("t", "COMPLETED"))
	for _, method := range of("tasks/update", "tasks/get", "completion/complete", "subscriptions/listen") {
		a.refuses("403 does not allow", "POST /mcp", rpc(1, method, `{"taskId":"m","ref":{"type":"ref/prompt","name":"p"},"arguments":{"account":"C"}}`))
	}
	for _, request := range of(getTask, cancelTask, "GET /a2a/tasks", "GET /a2a/extendedAgentCard") {
		a.refuses("403 does not allow", request+"?account=C", "")
	}
}

func TestMCPTaskKeepsTheAccountsOfItsInput(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	a.answered("POST /mcp", toolCall, 200, madeTask)
	a.answered("POST /mcp", rpc(1, "tasks/update", `{"taskId":"m","arguments":{"account":"B"}}`), 200, "{}")
	policy.refuse("read account B")
	a.refuses("403 does not allow", "POST /mcp", rpc(1, "tasks/get", `{"taskId":"m"}`))
}

func TestContextKeepsTheAccountsOfAnUnansweredMessage(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	a.answered(wholeSend, `{"message":{"contextId":"c","metadata":{"account":"A"}}}`, 500, "{}")
	a.restartWith("B")
	a.refuses("403 does not allow", wholeSend, `{"message":{"contextId":"c"}}`)
}

func TestCallerWithManyAccountsCanList(t *testing.T) {
	a, policy := startGoverned(t, time.Hour, func(c *config.Gateway) {
		caller := &grantOf(c, devsetup.AppID).Caller
		for i := range 2000 {
			caller.Accounts = append(caller.Accounts, fmt.Sprint(i))
		}
	})
	policy.over(lenientPolicy{})
	var page []string
	for i := range 16 {
		page = append(page, testbed.BareTask(fmt.Sprint(i), "COMPLETED"))
		a.answered(wholeSend, newTask, 200, `{"task":`+page[i]+`}`)
	}
	a.answered(wholeSend, about("A"), 200, task("onlyA", "COMPLETED"))
	page = append(page, testbed.BareTask("onlyA", "COMPLETED"))
	for refused, want := range map[string]int{"nothing": 17, "read account B": 1, "read task onlyA": 16} {
		policy.refuse(refused)
		listed := later(func() string { return a.whole("GET /a2a/tasks", "") })
		a.expect("GET /a2a/tasks?pageSize=100").Answer(200, `{"tasks":[`+strings.Join(page, ",")+`]}`)
		if got := listed(); strings.Count(got, "COMPLETED") != want {
			t.Errorf("with %s refused, got %.300s", refused, got)
		}
	}
}

func TestStoredAnswerIsLostWithItsAccount(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	const balances = `{"message":{"parts":["of A and B"]}}`
	unnamed := map[string]string{wholeSend: newTask, "POST /mcp": rpc(1, "tools/call", `{"name":"balances"}`), "POST /http/x": ""}
	for request, body := range unnamed {
		a.answered(request, body, 200, balances, keyed...)
	}
	a.restartWith("A", "B", "C")
	for request, body := range unnamed {
		a.refuses("200 of A and B", request, body, keyed...)
	}
	a.restartWith("B")
	for request, body := range unnamed {
		a.refuses("403 does not allow", request, body, keyed...)
	}
}

func TestRepeatedMessageDoesNotReopenALostTask(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	s, _ := a.send(about("A"), of(chunk("t", "of A"), completed))
	s.sees(t, "1 "+chunk("t", "of A"), "2 "+completed, "complete")
	s, _ = a.send(about("A"), of(completed)) // the upstream knows the messageId, and answers with its task
	s.sees(t, "1 "+chunk("t", "of A"))

	a.restartWith("B")
	s, _ = a.send(about("B"), of(completed))
	s.sees(t, "upstream_error")
	if got := a.answered(wholeSend, about("B"), 200, completed); !strings.HasPrefix(got, "502") {
		t.Errorf("got %s", got)
	}
}
