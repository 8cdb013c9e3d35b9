package pipeline_test

import (
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func paying(amount string) string { return calling("pay", `{"amount":`+amount+`}`) }

func sending(metadata string) string {
	return `{"message":{"messageId":"m","metadata":` + metadata + `}}`
}

// hasLeft spends exactly what is left of the day's CNY.
func (a agent) hasLeft(amount string) {
	a.t.Helper()
	a.refuses("403 over_daily_total", "POST /mcp", paying(`"`+amount+`.000000000000000001"`))
	a.forwards(paying(amount), someResult)
}

func TestAmountsKeepToTheDailyTotalOfTheirCurrency(t *testing.T) {
	a, _ := startBound(t, time.Hour, [3]string{"policy.cedar", "// Any known caller",
		`forbid (principal, action, resource is Amount) when { resource.currency == "USD" && resource.hundredths > 20 };` + "\n//"})
	a.refuses("403 over_daily_total", "POST /mcp", paying("[9999,9999]"))
	a.forwards(paying("9999"), someResult)
	a.Restart()
	a.refuses("403 over_daily_total", "POST /mcp", paying("9999"))
	a.refuses("403 OVER_DAILY_TOTAL", wholeSend, sending(`{"amount":9999}`))
	a.refuses("403 over_daily_total", "POST /http/pay?account=A&amount=9999", "")
	a.refuses("403 no amounts in KWD", "POST /mcp", calling("pay", `{"amount":1,"currency":"KWD"}`))
	a.refuses("403 does not allow", "POST /mcp", calling("pay", `{"amount":0.3,"currency":"USD"}`))
	a.forwards(calling("pay", `{"amount":0.1,"currency":"USD"}`), someResult)
	a.forwards(calling("pay", `{"amount":0.2,"currency":"usd"}`), someResult)
	a.forwards(calling("quote", `{"amount":1000000}`), someResult)
	a.rival().forwards(paying("9999"), someResult)
	a.hasLeft("1")
}

func TestInputToATaskIsInTheTasksCurrency(t *testing.T) {
	a, _ := startBound(t, time.Hour)
	update := func(content string) string { return answering("tasks/update", `"taskId":"m"`, content) }
	a.forwards(calling("pay", `{"amount":0.1,"currency":"USD"}`), madeTask)
	a.refuses("400 in USD", "POST /mcp", update(`{"amount":9999,"currency":"CNY"}`))
	a.refuses("400 in USD", "POST /mcp", update(`{"currency":"CNY"}`))
	a.refuses("403 over_daily_total", "POST /mcp", update(`{"amount":9999}`))
	a.forwards(update(`{"amount":0.1,"currency":"usd"}`), someResult)
}

func TestAmountWithoutCurrencyOrGrantIsRefused(t *testing.T) {
	a, _ := startBound(t, time.Hour, [3]string{devsetup.GatewayFile, grantedAmounts, ""})
	a.Log.Await(t, "the tool vague of /mcp binds amounts, and has neither bind.currency")
	a.Log.Await(t, "the tool pay of /mcp binds amounts, and no service has amounts")
	a.refuses("403 no_currency", "POST /mcp", calling("vague", `{"amount":1}`))
	a.refuses("403 amount_not_granted", "POST /mcp", paying("1"))
}

func TestOnlyACallThatMayHaveRunIsCharged(t *testing.T) {
	a, policy := startBound(t, time.Hour)
	calls := map[string]string{"POST /mcp": paying("1000"), wholeSend: sending(`{"amount":1000}`), "POST /http/pay?account=A&amount=1000": ""}
	for request, body := range calls {
		policy.refuse("call_tool amount", "submit amount", "request amount")
		a.refuses("403 does not allow", request, body, keyed...)
		policy.refuse()
		a.answered(request, body, 429, "{}", keyed...)
		a.answered(request, body, 500, "{}", keyed...) // charged
		a.refuses("500", request, body, keyed...)
		cut := later(func() string { return a.whole(request, body) })
		a.expect(request).Cut() // charged
		cut()
	}

	a.Stop()
	upstreams := map[*call.Route]string{}
	for _, route := range a.Config.Routes {
		upstreams[route], route.Upstream.Host = route.Upstream.Host, testkit.FreeAddress()
	}
	a.Restart()
	for request, body := range calls {
		a.refuses("502", request, body)
	}
	a.Stop()
	for route, host := range upstreams {
		route.Upstream.Host = host
	}
	a.Restart()
	a.hasLeft("4000")
}

func TestCallRefusedForItsTotalLeavesItsKeyFree(t *testing.T) {
	a, _ := startBound(t, time.Hour)
	a.refuses("403 over_daily_total", "POST /mcp", paying("10001"), keyed...)
	a.Folder.Edit(devsetup.GatewayFile, "daily_total: 10000", "daily_total: 10001")
	a.Reload()
	a.forwards(paying("10001"), someResult, keyed...)
}

func TestRoundsOfOneCallAreChargedOnce(t *testing.T) {
	a, _ := startBound(t, time.Hour)
	const asks = `{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required","requestState":"s"}}`
	next := answering("tools/call", `"name":"pay","arguments":{"amount":6000},"requestState":"s"`, `{"fee":5}`)
	a.forwards(paying("6000"), asks)
	a.answered("POST /mcp", next, 429, "{}")
	a.forwards(next, someResult)
	for _, again := range of(next, strings.Replace(next, `,"requestState":"s"`, "", 1)) {
		a.refuses("403 over_daily_total", "POST /mcp", again)
	}
	a.hasLeft("3995")
}
