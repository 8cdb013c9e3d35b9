package pipeline_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

const postMCP = "POST /mcp"

func mcpRules(change func(*mcp.Protocol)) testbed.Options {
	return testbed.Options{Config: func(c *config.Gateway) {
		rules := c.Routes[0].Protocol.(mcp.Protocol)
		change(&rules)
		c.Routes[0].Protocol = rules
	}}
}

func TestMCPRequestsHaveOneReading(t *testing.T) {
	a := agent{gateway: start(t, echo, testbed.Options{})}
	good := rpc(1, "tools/call", `{"name":"pay","arguments":{"to":{"city":"Zürich"},"n":7,"l":["x"],"Name":1}}`)
	edited := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	for _, c := range []struct {
		want, body string
		headers    []string
	}{
		{"400 -32600", edited(`"n":7`, `"n":7,"\u006e":8`), nil},
		{"400 batches", "[" + good + "]", nil},
		{"400 -32600", edited(`"id":1,`, ``), nil},
		{"400 -32600", edited(`"id":1`, `"id":1,"result":{}`), nil},
		{"400 an integer", edited(`"id":1`, `"id":1.0`), nil},
		{"400 an integer", edited(`"id":1`, `"id":-0`), nil},
		{"400 an integer", edited(`"id":1`, `"id":9223372036854775808`), nil},
		{"400 arguments is repeated or spelt", edited(`"arguments"`, `"Arguments"`), nil},
		{"400 _meta is repeated or spelt", edited(`"name"`, `"meta":{},"name"`), nil},
		{"400 requestState is repeated or spelt", edited(`"name"`, `"request_state":"s","name"`), nil},
		{"400 extensions is repeated or spelt", edited(`"extensions"`, `"Extensions"`), nil},
		{"400 must be an object", rpc(1, "tools/call", `{"name":"pay","arguments":"{}"}`), nil},
		{"400 name is needed", rpc(1, "tools/call", `{}`), nil},
		{"400 none empty", rpc(1, "subscriptions/listen", `{"notifications":{"resourceSubscriptions":[null]}}`), nil},

		{`400 "requested":"2025-11-25"`, edited("2026-07-28", "2025-11-25"), nil},
		{`400 "supported":["2026-07-28"]`, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`, nil},
		{"400 -32022", `{"jsonrpc":"2.0","id":1,"method":"ping"}`, of("Mcp-Protocol-Version", "2025-11-25")},
		{"400 -32602", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, of("Mcp-Protocol-Version", "2026-07-28")},
		{"400 -32602", edited("clientCapabilities", "other"), nil},
		{"404 -32601", rpc(1, "ping", "{}"), nil},
		{`400 "requiredCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}`,
			strings.Replace(rpc(1, "tasks/get", `{"taskId":"t"}`), `/tasks"`, `/other"`, 1), nil},

		{"400 -32020", good, of("Mcp-Protocol-Version", "2025-11-25")},
		{"400 -32020", good, of("Mcp-Method", "tools/list")},
		{"400 -32020", good, of("Mcp-Name", "balance")},
		{"400 -32020", good, of("Mcp_Name", "balance")},
		{"400 -32020", rpc(1, "tools/list", "{}"), of("Mcp-Name", "pay")},
		{"400 mcp-param-b", good, of("Mcp-Param-A", "7", "Mcp-Param-B", "8")},
		{"400 -32020", good, of("Mcp-Param-A", "city")},
		{"400 -32020", good, of("Mcp-Param-A", "x")},
		{"400 -32020", good, of("Mcp-Param-A", "=?base64?WsO8cmljaA?=")},

		{"403 bad_origin", good, of("Origin", "http://localhost.example")},
		{"403 bad_origin", good, of("Origin", "null")},
	} {
		a.refuses(c.want, postMCP, c.body, c.headers...)
	}
	for _, headers := range [][]string{
		{"Mcp-Name", "=?base64?cGF5?="},
		{"Mcp-Param-A", "=?base64?WsO8cmljaA==?=", "Mcp-Param-B", "7", "Mcp-Param-C_d", "7.0"},
		{"Origin", "http://localhost:3000"},
	} {
		if got := a.whole(postMCP, good, headers...); got != "200 "+good {
			t.Errorf("%q: got %s", headers, got)
		}
	}
	notice := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	if got := a.whole(postMCP, notice, "Mcp-Protocol-Version", "2026-07-28"); got != "200 "+notice {
		t.Errorf("got %s", got)
	}
}

func TestARefusalsIDFindsItsLogLine(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	for _, target := range []string{"/mcp", "/a2a/x", "/http/x", "/nowhere"} {
		_, body := g.call(http.MethodDelete, target, "")
		id := regexp.MustCompile(`"(?:requestId|request_id)":"(\w+)"`).FindStringSubmatch(body)
		if id == nil || !strings.Contains(g.Log.String(), `msg="answered with an error" request=`+id[1]) {
			t.Errorf("%s gave %s, and the log has\n%s", target, body, &g.Log)
		}
	}
}

func TestDiscoveryOffersOneVersion(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	const offer, pinned = `{"id":1,"result":{"supportedVersions":["2027-01-01","2026-07-28","2025-11-25"]}}`, `{"id":1,"result":{"supportedVersions":["2026-07-28"]}}`
	if got := a.answered(postMCP, rpc(1, mcp.Discover, "{}"), 200, offer); got != "200 "+pinned {
		t.Errorf("got %s", got)
	}
	s := later(func() stream { return a.stream(postMCP, rpc(1, mcp.Discover, "{}")) })
	a.expect(postMCP).Send(offer)
	s().sees(t, "0 "+pinned, "complete")
}

func TestATaskNeedsTheClientsOptIn(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	request := strings.Replace(rpc(1, mcp.CallTool, `{"name":"x"}`), `/tasks"`, `/other"`, 1)
	if got := a.answered(postMCP, request, 200, `{"id":1,"result":{"resultType":"task","taskId":"t"}}`); !strings.HasPrefix(got, "502") {
		t.Errorf("got %s", got)
	}
}

func asking(state string) string {
	return fmt.Sprintf(`{"id":1,"result":{"resultType":"input_required","requestState":%q}}`, state)
}

func withInput(state string) string {
	return rpc(1, mcp.CallTool, fmt.Sprintf(`{"name":"x","arguments":{"b":2, "a":1},"inputResponses":{},"requestState":%q}`, state))
}

var firstRound = rpc(1, mcp.CallTool, `{"name":"x","arguments":{"a":1,"b":2}}`)

// passes requires that the upstream's answer reaches the caller.
func (a agent) passes(request, answer string) {
	a.t.Helper()
	if got := a.answered(postMCP, request, 200, answer); got != "200 "+answer {
		a.t.Fatalf("got %s", got)
	}
}

func TestRoundsOfInputAreCapped(t *testing.T) {
	for name, states := range map[string][]string{"fresh states": {"a", "b", "c"}, "one state": {"s", "s", "s"}, "no state": {"", "", ""}} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, mcpRules(func(p *mcp.Protocol) { p.MaxRounds = 2 }))
			for range 2 { // a new call has a count of its own
				a.passes(firstRound, asking(states[0]))
				s := later(func() stream { return a.stream(postMCP, withInput(states[0])) })
				a.expect(postMCP).Send(asking(states[1]))
				s().sees(t, "0 "+asking(states[1]), "complete")
				a.Restart() // the count is the ledger's
				a.passes(withInput(states[1]), asking(states[2]))
				a.refuses("400 too_many_rounds", postMCP, withInput(states[2]))
				a.refuses("400 too_many_rounds", postMCP, withInput(states[2]))
			}
		})
	}
}

func TestAStateServesOneCallOnce(t *testing.T) {
	a := startAgent(t, mcpRules(func(p *mcp.Protocol) { p.MaxRounds = 3 }))
	const unknown, done, failed = "400 unknown_state", `{"id":1,"result":{}}`, `{"id":1,"error":{}}`
	a.passes(firstRound, asking("s"))
	a.refuses(unknown, postMCP, withInput("forged"), "Idempotency-Key", "k")
	a.refuses(unknown, postMCP, withInput("forged"), "Idempotency-Key", "k")
	a.refuses(unknown, postMCP, strings.Replace(withInput("s"), `"a":1`, `"a":9`, 1))
	a.refuses(unknown, postMCP, strings.Replace(withInput("s"), `"x"`, `"y"`, 1))
	a.rival().refuses(unknown, postMCP, withInput("s"))
	a.passes(withInput("s"), done)
	a.refuses(unknown, postMCP, withInput("s"))

	// A try that gets no result may be repeated, and counts.
	a.passes(firstRound, asking("t"))
	a.passes(withInput("t"), failed)
	cut := later(func() string { return a.whole(postMCP, withInput("t")) })
	a.expect(postMCP).Cut()
	cut()
	a.passes(withInput("t"), failed)
	a.refuses("400 too_many_rounds", postMCP, withInput("t"))

	// Equal calls that overlap do not use up each other's rounds.
	for range 5 {
		a.passes(firstRound, asking("u"))
	}
	for range 5 {
		a.passes(withInput("u"), done)
	}
}

func TestAStateExpires(t *testing.T) {
	a := startAgent(t, mcpRules(func(p *mcp.Protocol) { p.InputTimeout = time.Millisecond }))
	a.passes(firstRound, asking("s"))
	time.Sleep(5 * time.Millisecond)
	a.refuses("400 unknown_state", postMCP, withInput("s"))
}

func updated(uri string) string {
	return `{"method":"notifications/resources/updated","params":{"uri":"` + uri + `"}}`
}

func TestASubscriptionHearsOnlyWhatItNamesAndEndsGracefully(t *testing.T) {
	for name, change := range map[string]func(*mcp.Protocol){
		"idle":     func(p *mcp.Protocol) { p.ListenIdle = 3 * time.Second },
		"lifetime": func(p *mcp.Protocol) { p.ListenLifetime = 3 * time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, mcpRules(change))
			s := later(func() stream {
				return a.stream(postMCP, rpc(7, mcp.Listen, `{"notifications":{"resourceSubscriptions":["bank://a/1"]}}`))
			})
			v := a.expect(postMCP).Send(updated("bank://a/12"), updated("bank://a/1"),
				`{"method":"notifications/tasks","params":{"taskId":"another's"}}`, updated("bank://a/1/x"))
			s().sees(t, "0 "+updated("bank://a/1"), "0 "+updated("bank://a/1/x"),
				`0 {"id":7,"jsonrpc":"2.0","result":{"_meta":{"io.modelcontextprotocol/subscriptionId":7},"resultType":"complete"}}`, "complete")
			<-v.Context().Done()
		})
	}
}
