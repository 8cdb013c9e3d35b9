package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const (
	boundTools = `catalogue:
  - {tools: [statement], class: {level: A2, impact: L1}, bind: {accounts: [account]}}
  - {tools: [search], class: {level: A2, impact: L1}, bind: {accounts: [account], customers: [customer], optional: [account, customer]}}
  - {tools: [quote], class: {level: A1, impact: L1}, bind: {amounts: [amount]}}
  - {tools: [vague], class: {level: A2, impact: intent}, bind: {amounts: [amount]}}
  - tools: [pay]
    class: {level: A2, impact: intent}
    bind: {amounts: [amount], currencies: [currency], currency: CNY, elicited: {accounts: [payer], amounts: [fee]}}
`
	grantedAmounts = "amounts: [{currency: CNY, daily_total: 10000}, {currency: usd, daily_total: 0.30}]"
	someResult     = `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`
)

// startBound has a caller of scope SELF, who is the customer C1 and holds the accounts A and B.
func startBound(t *testing.T, recheck time.Duration, edits ...[3]string) (agent, *movingPolicy) {
	policy := new(movingPolicy)
	return startAgent(t, testbed.Options{
		Files: func(f testbed.Folder) {
			const yaml = devsetup.GatewayFile
			f.Write(toolsFile, boundTools)
			f.Edit(yaml, `accounts: ["*"]`, "accounts: [A, B]\n        data_scope: SELF\n        customer: C1\n        "+grantedAmounts)
			f.Edit(yaml, mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n")
			f.Edit(yaml, a2aRoute, a2aRoute+"    bind: {customers: [message.metadata.customer], amounts: [message.metadata.amount], currency: CNY}\n")
			f.Edit(yaml, httpRoute, httpRoute+"    bind: {accounts: ['?account'], amounts: ['?amount'], currency: CNY, optional: ['?amount']}\n")
			for _, edit := range edits {
				f.Edit(edit[0], edit[1], edit[2])
			}
		},
		Config: func(c *config.Gateway) { c.Policy.Recheck = recheck },
		Policy: policy.over,
	}), policy
}

// forwards requires that an MCP call is forwarded, and answers it.
func (a agent) forwards(body, answer string, headers ...string) {
	a.t.Helper()
	if got := a.answered("POST /mcp", body, 200, answer, headers...); !strings.HasPrefix(got, "200") {
		a.t.Errorf("%s: got %s", body, got)
	}
}

func TestOptionalArgumentIsDecidedOnAllThatTheCallerHolds(t *testing.T) {
	a, policy := startBound(t, time.Hour)
	a.forwards(calling("search", `{}`), someResult)
	for _, question := range of("call_tool account A", "call_tool account B", "call_tool customer C1") {
		policy.refuse(question)
		a.refuses("403 does not allow", "POST /mcp", calling("search", `{"account":null}`))
	}
	policy.refuse("call_tool account B")
	a.forwards(calling("search", `{"account":"A"}`), someResult)
	a.refuses("403 does not allow", "POST /mcp", calling("search", `{"account":["A",null]}`))

	a.Folder.Edit(devsetup.GatewayFile, "accounts: [A, B]", "accounts: []")
	a.Folder.Edit(devsetup.GatewayFile, "customer: C1", "")
	a.Reload()
	a.refuses("200 holds nothing", "POST /mcp", calling("search", `{}`))
}

func TestToolWithoutItsRoutesAccountIsDecidedOnAllThatTheCallerHolds(t *testing.T) {
	a, policy := startGoverned(t, time.Hour)
	policy.refuse("call_tool account B", "request account B")
	a.refuses("403 does not allow", "POST /mcp", calling("pay", `{"account":null}`))
	a.refuses("403 does not allow", "POST /mcp", calling("pay", `{"account":["A",null]}`))
	a.refuses("403 does not allow", "GET /http/", "")
	a.forwards(toolCall, someResult)
}

func answering(method, members, content string) string {
	return rpc(1, method, `{`+members+`,"inputResponses":{"q":{"action":"accept","content":`+content+`}}}`)
}

func TestAnswerToAnElicitationIsDecidedOn(t *testing.T) {
	a, policy := startBound(t, time.Hour)
	const statement, pay = `"name":"statement","arguments":{"account":"A"}`, `"name":"pay","arguments":{"amount":1}`
	a.refuses("403 beyond_scope", "POST /mcp", answering("tools/call", statement, `{"account":"Z"}`))
	a.refuses("400 spelt another way", "POST /mcp", answering("tools/call", statement, `{"Account":"Z"}`))
	a.refuses("403 beyond_scope", "POST /mcp", answering("tools/call", pay, `{"payer":["A","Z"]}`))
	a.refuses("403 over_daily_total", "POST /mcp", answering("tools/call", pay, `{"fee":10000}`))
	a.forwards(answering("tools/call", statement, `{"account":"B","note":"Z"}`), someResult)

	a.forwards(calling("pay", `{"amount":0.1,"currency":"USD"}`), madeTask)
	a.refuses("403 beyond_scope", "POST /mcp", answering("tasks/update", `"taskId":"m"`, `{"payer":"Z"}`))
	a.refuses("403 total in USD", "POST /mcp", answering("tasks/update", `"taskId":"m"`, `{"amount":0.21}`))
	policy.refuse("add_input account B")
	a.refuses("403 does not allow", "POST /mcp", answering("tasks/update", `"taskId":"m"`, `{"payer":"B"}`))
	policy.refuse()
	a.forwards(answering("tasks/update", `"taskId":"m"`, `{"amount":0.2}`), someResult)
}

func TestCallThatNamesTooMuchIsRefusedClearly(t *testing.T) {
	a, _ := startBound(t, time.Hour)
	var uris []string
	for i := 0; i < 200_000; i++ {
		uris = append(uris, fmt.Sprintf(`"bank://%d"`, i))
	}
	list := "[" + strings.Join(uris, ",") + "]"
	a.refuses("400 at most 5000", "POST /mcp", calling("statement", `{"account":`+list+`}`))
	a.refuses("400 too_complex", "POST /mcp", rpc(1, "subscriptions/listen", `{"notifications":{"resourceSubscriptions":`+list+`}}`))
}
