package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestABoundArgumentIsNeededUnlessItIsOptional(t *testing.T) {
	t.Parallel()
	b := newBoundBranch(t)
	gateway, c := b.serve(), b.customer()
	for _, arguments := range []string{`{}`, `{"account":null}`, `{"account":[]}`, `{"account":["A",null]}`} {
		c.calls(`200 .*"code":"unnamed"`, "statement", arguments)
	}
	c.gets(`200 .*"isError":true`, "POST /mcp", testbed.MCP(1, "tools/call", `{"name":"statement"}`))
	for _, arguments := range []string{`null`, `{"account":""}`, `{"account":" "}`, `{"account":{}}`, `{"account":false}`, `{"account":[[]]}`, `{"account":"*"}`, `{"Account":"A"}`} {
		c.calls(`(4\d\d |200 .*"isError":true)`, "statement", arguments)
	}
	for _, query := range []string{"", "?account", "?account=", "?Account=A"} {
		c.gets(`40[03] `, "GET /http/statement"+query, "")
	}
	if b.Lock(); b.calls > 0 {
		t.Errorf("%d calls were forwarded", b.calls)
	}
	b.Unlock()
	c.calls("200 .*done", "statement", `{"account":"A"}`)
	c.gets("200 ", "GET /http/statement?account=A", "")

	c.calls("200 .*done", "search", `{}`)
	b.forbid("Account", `resource.id == "B"`)
	gateway.reload(t, reloaded)
	c.calls("200 .*done", "search", `{"account":"A"}`)
	for _, arguments := range []string{`{}`, `{"account":null}`, `{"account":[]}`, `{"account":["A",null]}`, `{"customer":"C1"}`} {
		c.calls("403 .*denied", "search", arguments)
	}
}

func TestAmountsKeepToADailyTotalThatOutlastsTheLedger(t *testing.T) {
	t.Parallel()
	b := newBoundBranch(t)
	gateway, c := b.serve(), b.customer()
	const over = "403 .*(?i:over_daily_total)"
	pay := func(pattern, amount string) { t.Helper(); c.calls(pattern, "pay", `{"amount":`+amount+`}`) }
	pay(over, "[9999,9999]")
	pay("200 .*done", "4000")
	b.ledger(0, "", "export", b.path("backup"))
	pay("200 .*done", `"5999.00"`)
	for _, amount := range []string{"9999", `"9999"`, "1.01"} {
		pay(over, amount)
	}
	for _, amount := range []string{"-9999", `"-1"`, "1e4", `"9,999"`, `"９９９９"`} {
		pay(`(4\d\d |200 .*"isError":true)`, amount)
	}
	c.gets(over, "POST /a2a/message:send", `{"message":{"messageId":"m","metadata":{"amount":9999}}}`)
	c.gets(over, "POST /http/pay?account=A&amount=9999", "")
	pay("403 .*amount_not_granted", `1,"currency":"KWD"`)
	pay("200 .*done", `1,"currency":"usd"`)
	pay(over, `0.01,"currency":"USD"`)

	for _, restore := range []func(){
		func() {},
		func() { succeed(t, os.RemoveAll(b.path("state"))); b.ledger(0, "", "import", b.path("backup")) },
		func() { succeed(t, os.RemoveAll(b.path("state"))) },
	} {
		gateway.kill()
		restore()
		gateway = b.serve("--first-start")
		pay(over, "1.01")
		pay(over, `0.01,"currency":"USD"`)
	}
	gateway.stderr.Await(t, "totals=2")
	pay("200 .*done", "1")
	pay(over, "0.01")
	if stop(t, gateway); strings.Contains(b.audit(0, "", "search", "--json"), "5999.00") {
		t.Error("the audit log shows an amount")
	}
	b.audit(0, "", "verify")
}

func TestGatewaysOnOneRedisFindTheirNumberAndKeepToOneLimit(t *testing.T) {
	t.Parallel()
	b := newBoundBranch(t)
	b.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+testkit.StartRedis(t, testkit.Durable).Address+"']}")
	b.edit("gateway.yaml", "retention: 7d", "retention: 7d\n  lease: 3s")
	b.edit("gateway.yaml", "rate: 1000000, streams: 100000, tasks: 100000", "rate: 0.001, burst: 10, tasks: 2")
	first, here, there := b.operate("--first-start"), b.customer(), b.customer()
	there.address = testkit.FreeAddress()
	b.edit("gateway.yaml", `listen: "`+b.gateway, `listen: "`+there.address)
	second := b.operate()
	first.awaitMetrics("gateways 2")
	second.awaitMetrics("gateways 2")

	here.calls("200 .*done", "pay", `{"amount":9999}`)
	there.calls("403 .*over_daily_total", "pay", `{"amount":9999}`)
	for i, c := range []customer{here, there} {
		c.begins(fmt.Sprintf(`{"task":"run%d"}`, i))
	}
	there.gets("429 ", "POST /a2a/message:send", `{"message":{"messageId":"m"}}`)
	for i := range 8 { // five of the burst are left
		[]customer{here, there}[i%2].gets(map[bool]string{true: "200 ", false: "429 "}[i < 5], "GET /http/rates?account=A", "")
	}
	second.kill()
	first.awaitMetrics("gateways 1")
}
