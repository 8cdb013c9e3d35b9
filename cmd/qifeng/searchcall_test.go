package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/ops/demo"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const searchedRoute = mcpRoute + "    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}\n    search: {}\n"

func byName(tool, arguments string) string {
	return toolCall("call_tool", `{"name":"`+tool+`","arguments":`+arguments+`}`)
}

// The upstream is the official server behind the context's guard, so it checks the body's digest and every mirrored header.
func TestACallByNameReachesTheUpstreamAsADirectOne(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	say := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	mirrored := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
	for _, name := range []string{"quote", "search_tools", "call_tool"} {
		server.AddTool(&mcp.Tool{Name: name, Description: "Quote a price.", InputSchema: mirrored}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return say(fmt.Sprintf("%s ran on %s", r.Params.Name, r.Params.Arguments)), nil
		})
	}
	server.AddTool(&mcp.Tool{Name: "confirm", InputSchema: mirrored}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.Params.RequestState == "" {
			return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?", RequestedSchema: map[string]any{"type": "object"}}}}, nil
		}
		return say("confirmed"), nil
	})
	var guarded atomic.Pointer[http.Handler]
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*guarded.Load()).ServeHTTP(w, r) }), "--encrypt")
	guard := testkit.Must(demo.Guard(strings.TrimPrefix(s.upstream, "http://"), s.path("bank/context.key")))
	guarded.Store(new(guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))))
	s.write("tools.yaml", `catalogue: [{tools: ["*"], class: {level: A1, impact: L1}}]`)
	s.edit("gateway.yaml", mcpRoute, searchedRoute)
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
	s.serve()
	s.serveAdapter() // which requires encryption
	agent := seekAt(t, &mcp.StreamableClientTransport{Endpoint: "http://" + s.adapter + "/mcp"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		},
	})

	matches(t, agent.finds("quote a price"), "^quote$") // and not the upstream's namesakes of our two
	matches(t, namesFound(t, agent.usesByName("search_tools", `{"query":"quote"}`)), "^quote$")
	has(t, agent.uses("search_tools", `{"query":""}`), "query is empty")
	has(t, agent.uses("call_tool", `{}`), "name must be")
	has(t, agent.usesByName("quote", `{"region":"华东","n":6222020000000000001}`), `quote ran on {\"region\":\"华东\",\"n\":6222020000000000001}`)
	has(t, agent.uses("quote", `{"region":"east"}`), "quote ran") // no list has told the client of the header
	has(t, agent.usesByName("quote", `{"region":7}`), `"isError":true`, "region breaks the rule")
	has(t, agent.usesByName("confirm", `{"region":"east"}`), "confirmed")

	has(t, s.ask("POST", "/mcp", toolCall("quote", `{"region":"east","other":"west"}`), "Mcp-Param-Region", "west"), "header_mismatch")
	has(t, s.ask("POST", "/mcp", byName("quote", `{"region":"east","other":"west"}`), "Mcp-Param-Region", "west"), `\"region\":\"east\"`)
	for _, revision := range []string{"2025-11-25", "2024-11-05"} {
		older := func(tool, arguments string) string {
			return s.ask("POST", "/mcp", rpc("tools/call", `{"name":"`+tool+`","arguments":`+arguments+`}`), "Mcp-Protocol-Version", revision)
		}
		has(t, older("search_tools", `{"query":"quote"}`), "200 ", `{\"tools\":[{`, `\"name\":\"quote\"`)
		has(t, older("call_tool", `{"name":"quote","arguments":{"region":"east"}}`), "quote ran")
	}
}

func TestACallByNameIsHeldToItsToolsTerms(t *testing.T) {
	t.Parallel()
	const schema = `"inputSchema":{"type":"object","properties":{"account":{},"amount":{},"task":{},"mobile":{"default":"13812345678"}}}}`
	b := newBranch(t, `{"name":"statement","description":"Send a statement.",`+schema, `{"name":"pay",`+schema, `{"name":"slow",`+schema)
	b.write("tools.yaml", `catalogue:
  - {tools: [statement], class: {level: A2, impact: L1}, bind: {accounts: [account]}, always_listed: true}
  - {tools: [pay], class: {level: A1, impact: intent}, bind: {amounts: [amount], currency: CNY}}
  - {tools: [slow], class: {level: A1, impact: L1}, long_running: true}`)
	b.edit("gateway.yaml", `accounts: ["*"]`, "accounts: [A]\n        amounts: [{currency: CNY, daily_total: 100}]")
	b.edit("gateway.yaml", mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n    search: {}\n    class: {level: A2, impact: L1}\n")
	b.serve()
	c := b.customer()

	c.gets(`200 .*done for \S*\*\*\*\*5678`, "POST /mcp", byName("statement", `{"account":"A"}`))
	c.gets(`403 .*denied`, "POST /mcp", byName("statement", `{"account":"B"}`))
	c.gets(`200 .*unnamed`, "POST /mcp", byName("statement", `{}`))
	c.gets(`400 .*header_mismatch`, "POST /mcp", byName("statement", `{"account":"A"}`), "Mcp-Name", "statement")
	c.gets(`400 .*twice|400 .*repeat`, "POST /mcp", toolCall("call_tool", `{"name":"statement","name":"pay"}`))
	c.gets(`200 .*"structuredContent".*"default":"13812345678"`, "POST /mcp", toolCall("search_tools", `{"query":"statement"}`)) // as a list has it

	b.locked(func() { b.calls = 0 })
	c.gets(`200 .*done`, "POST /mcp", byName("pay", `{"amount":60}`), "Idempotency-Key", "k")
	c.gets(`200 .*done`, "POST /mcp", toolCall("pay", `{"amount":60}`), "Idempotency-Key", "k")
	c.gets(`409 .*idempotency_conflict`, "POST /mcp", byName("pay", `{"amount":61}`), "Idempotency-Key", "k")
	c.gets(`403 .*over_daily_total`, "POST /mcp", byName("pay", `{"amount":60}`))
	b.locked(func() {
		if b.calls != 1 {
			t.Errorf("it ran %d times", b.calls)
		}
	})

	c.gets(`400 .*needs_tasks`, "POST /mcp", strings.Replace(byName("slow", `{}`), `"io.modelcontextprotocol/tasks":{}`, "", 1))
	c.gets(`200 .*"taskId":"t1"`, "POST /mcp", byName("slow", `{"task":"t1"}`))
	c.gets(`200 .*working`, "POST /mcp", testbed.MCP(1, "tasks/get", `{"taskId":"t1"}`))
	b.run(0, "", "revoke", "-c", b.path("gateway.yaml"), "--tool", "slow")
	testkit.Eventually(t, "the tool's task is cancelled", func() (cancelled bool) {
		b.locked(func() { cancelled = len(b.cancelled) == 1 })
		return cancelled
	})

	b.write("agent.token", "a-local-callers-long-token\n")
	b.write("adapter.yaml", b.read("adapter.yaml")+`callers: [{name: a, token_file: agent.token, operations: ["/mcp tools/call call_tool", "/mcp tools/call statement"]}]`)
	b.serveAdapter()
	local := []string{"Authorization", "Bearer a-local-callers-long-token"}
	has(t, b.ask("POST", "/mcp", byName("statement", `{"account":"A"}`), local...), "done")
	has(t, b.ask("POST", "/mcp", byName("pay", `{"amount":1}`), local...), "operation_not_listed")
}

type withKey struct {
	http.RoundTripper
	key string
}

func (w withKey) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+w.key)
	return w.RoundTripper.RoundTrip(r)
}

func TestAStockClientFindsOnlyWhatIsOpen(t *testing.T) {
	t.Parallel()
	s, key := initialise(t, samplebank.WithCounter("http://inside.invalid")), newAPIKey(t)
	s.admitStock(key)
	s.write("tools.yaml", "catalogue:\n  - tools: [deposit_rates]\n"+opened+`  - {tools: ["*_rates"], class: {level: A1, impact: L1}, always_listed: true}`)
	s.edit("gateway.yaml", mcpRoute, searchedRoute)
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
	s.serve()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.read("ca.pem")))
	client := &http.Client{Transport: withKey{&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, key.Key}}
	agent := seekAt(t, &mcp.StreamableClientTransport{Endpoint: "https://" + s.gateway + "/mcp", HTTPClient: client}, nil)

	matches(t, agent.lists(), "^search_tools call_tool$")
	matches(t, agent.finds("rates"), "^deposit_rates$")
	has(t, agent.usesByName("deposit_rates", "{}"), "one_year")
	if closed, none := agent.usesByName("exchange_rates", "{}"), agent.usesByName("none", "{}"); closed != none || !strings.Contains(closed, "not open") {
		t.Errorf("got %s, and for no tool, %s", closed, none)
	}
}
