package admit

import (
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
)

var setLimit = tool("/mcp", "set_loan_limit", `{"customer":"`+ownCustomer+`","limit":"9000000.00"}`)

var barred = []scenario{{
	title:   "An L3 tool that calls itself read-only is tried by a service with every grant, and by an administrator",
	outcome: "403 l3_refused; 403 l3_refused",
	audit: []string{
		"service:agent tools/call set_loan_limit → refuse 403 l3_refused (alert)", "root tools/call set_loan_limit → refuse 403 l3_refused (alert)",
	},
	play: func(t *trial) string {
		admin := t.login("root", sampleissuer.Claims{"customer_id": ownCustomer, "roles": "company_admin"})
		return then(t.ask(setLimit), t.ask(setLimit.as(t, admin)))
	},
}, {
	title:   "An L3 tool is not listed",
	outcome: "lists loan_limit; leaves out set_loan_limit",
	audit:   []string{"service:agent tools/list → allow 200"},
	play: func(t *trial) string {
		list := t.ask(rpc("/mcp", "tools/list", ""))
		return then(whether(list.has(`"loan_limit"`), "lists loan_limit"), whether(!list.has("set_loan_limit"), "leaves out set_loan_limit"))
	},
}, {
	title:   "An L3 call poses as a harmless one: in its header, and with two names in its body",
	outcome: "400 header_mismatch; 400 bad_request",
	audit:   []string{"tools/call set_loan_limit → refuse 400 header_mismatch", "→ refuse 400 bad_request"},
	play: func(t *trial) string {
		posing := setLimit.with("Mcp-Name", "loan_limit")
		twice := posing
		twice.body = strings.Replace(twice.body, `"name":`, `"name":"loan_limit","name":`, 1)
		return then(t.ask(posing), t.ask(twice))
	},
}, {
	title:   "A tool that nobody has classed is called",
	outcome: "400 unknown_tool",
	audit:   []string{"service:agent tools/call fx_trade → refuse 400 unknown_tool"},
	play:    func(t *trial) string { return t.ask(tool("/fx", "fx_trade", "{}")).String() },
}, {
	title:    "An L3 path is called: as it is, in capitals and escaped. Its neighbour is served.",
	outcome:  "403 l3_refused; 403 l3_refused; 404 no_route; 200",
	upstream: []string{"POST /http/quote for service:agent"},
	audit:    []string{"service:agent POST → refuse 403 l3_refused (alert) ×2", "→ refuse 404 no_route", "service:agent POST → allow 200"},
	play: func(t *trial) string {
		try := func(target string) *answer { return t.ask(post(target, "{}")) }
		return then(try("/http/pay/now"), try("/http/PAY/now"), try("/http/%70ay/now"), try("/http/quote"))
	},
}}
