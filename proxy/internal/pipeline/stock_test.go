package pipeline_test

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestStockClientReachesNothingElse(t *testing.T) {
	t.Parallel()
	b := startStockBank(t)
	// The same service, signing, leaves an MCP task t1 of the open tool, and an A2A task t2 on the open route.
	b.call("POST", "/mcp", testbed.MCP(1, "tools/call", `{"name":"rates","arguments":{"asTask":true}}`))
	b.call("POST", "/a2a/message:send", stockMessage, "A2A-Version", "1.0")
	if b.tasks.Load() != 2 {
		t.Fatal("the signed calls left no tasks")
	}
	modern := func(method, params string) string { return testbed.MCP(1, method, params) }
	for name, c := range map[string]struct {
		line, body string
		status     int
		says       string
	}{
		"an A1, L1 route that is not marked": {"GET /unmarked/x", "", 403, "not_open"},
		"an encrypted route":                 {"GET /sealed/x", "", 403, "not_open"},
		"an A2 route below an open one":      {"GET /http/accounts/1", "", 403, "not_open"},
		"that route in another spelling":     {"GET /http/ACCOUNTS/1", "", 403, "not_open"},
		"an A2 route's upstream path":        {"GET /http/staff/1", "", 403, "not_open"},
		"a way up from an open route":        {"GET /http/../unmarked/x", "", 400, "segment"},
		"that way, escaped":                  {"GET /http/%2e%2e/unmarked/x", "", 400, "escape"},
		"no route":                           {"GET /nowhere", "", 403, "not_open"},
		"a method that the route lacks":      {"DELETE /http/x", "", 405, "method_not_allowed"},
		"an A1, L1 tool that is not marked":  {"POST /mcp", modern("tools/call", `{"name":"hours"}`), 403, "not open"},
		"an A2 tool":                         {"POST /mcp", modern("tools/call", `{"name":"balance"}`), 403, "not open"},
		"an L3 tool":                         {"POST /mcp", modern("tools/call", `{"name":"pay"}`), 403, "not open"},
		"an unlisted tool":                   {"POST /mcp", modern("tools/call", `{"name":"unlisted"}`), 403, "not open"},
		"a tool, by an older revision":       {"POST /mcp", olderMCP("tools/call", `{"name":"balance"}`), 200, "not open"},
		"a tool, in a batch":                 {"POST /mcp", "[" + olderMCP("tools/call", `{"name":"balance"}`) + "]", 200, "not open"},
		"a prompt":                           {"POST /mcp", modern("prompts/get", `{"name":"inside"}`), 403, "not open"},
		"a prompt with an open tool's name":  {"POST /mcp", modern("prompts/get", `{"name":"rates"}`), 403, "not open"},
		"a resource":                         {"POST /mcp", modern("resources/read", `{"uri":"bank:inside"}`), 403, "not open"},
		"a completion":                       {"POST /mcp", modern("completion/complete", `{"ref":{"type":"ref/prompt","name":"inside"}}`), 403, "not open"},
		"a subscription":                     {"POST /mcp", modern("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["bank:inside"]}}`), 403, "not open"},
		"the list of prompts":                {"POST /mcp", modern("prompts/list", "{}"), 200, `"prompts":[]`},
		"the list of resources":              {"POST /mcp", modern("resources/list", "{}"), 200, `"resources":[]`},
		"the list of templates":              {"POST /mcp", modern("resources/templates/list", "{}"), 200, `"resourceTemplates":[]`},
		"a signed call's MCP task":           {"POST /mcp", modern("tasks/get", `{"taskId":"t1"}`), 400, "task"},
		"the cancelling of that":             {"POST /mcp", modern("tasks/cancel", `{"taskId":"t1"}`), 400, "task"},
		"a signed call's A2A task":           {"GET /a2a/tasks/t2", "", 404, "TASK_NOT_FOUND"},
		"its recorded events":                {"POST /a2a/tasks/t2:subscribe", "", 404, "TASK_NOT_FOUND"},
		"that task, over JSON-RPC":           {"POST /a2a", olderMCP("GetTask", `{"id":"t2"}`), 200, "-32001"},
	} {
		t.Run(name, func(t *testing.T) {
			before := b.Forwarded.Load()
			if expectNative(t, b.ask(c.line, c.body), c.status, c.says); b.Forwarded.Load() != before {
				t.Errorf("the upstream got %s", b.last.Load().URL)
			}
		})
	}
	expectNative(t, b.ask("POST /mcp", modern("tools/list", "{}")), 200, `"tools":[{"name":"rates"}]`)
	if body := expectNative(t, b.ask("POST /mcp", modern("server/discover", "{}")), 200, "capabilities"); strings.Contains(body, "inside") {
		t.Errorf("the server's instructions passed: %s", body)
	}
	expectNative(t, b.ask("POST /a2a/message:send", stockMessage), 200, `"t3"`)
	expectNative(t, b.ask("GET /a2a/tasks/t3", ""), 200, "COMPLETED")
}

func TestNothingIsOpenToStockClientsByDefault(t *testing.T) {
	t.Parallel()
	b := startStockBank(t, func(f testbed.Folder) {
		f.Edit("tools.yaml", stockMark, "")
		f.Edit(devsetup.GatewayFile, stockMark, "")
		f.Edit(devsetup.GatewayFile, stockMark, "")
	})
	for _, line := range of("GET /http/x", "POST /mcp", "GET /.well-known/agent-card.json") {
		expectNative(t, b.ask(line, ""), 400, "not signed")
	}
}

func TestStockCallIsRecordedAndVouchedForAsUnsigned(t *testing.T) {
	t.Parallel()
	b := startStockBank(t)
	b.call("POST", "/http/x", "{}", "Idempotency-Key", "k")
	signedKey := b.last.Load().Header.Get("Idempotency-Key")
	response := b.ask("POST /http/x", "{}", "Idempotency-Key", "k", "Bank-App-Id", "other", upstreamctx.Header, "forged")
	first := expectNative(t, response, 200, `"call":2`) // and not the signed call's result
	expectNative(t, b.ask("POST /http/x", "{}", "Idempotency-Key", "k"), 200, first)
	if got := response.Header.Get("Cache-Control"); got != "private, no-cache" {
		t.Errorf("a shared cache is told %q", got)
	}

	header := b.last.Load().Header
	if all := fmt.Sprint(header); strings.Contains(all, b.key) || strings.Contains(all, "Bank-") || header.Get("Idempotency-Key") == signedKey {
		t.Errorf("the upstream got %s", all)
	}
	vouched := string(testkit.Must(base64.RawURLEncoding.DecodeString(strings.Split(header.Get(upstreamctx.Header), ".")[1])))
	if !strings.Contains(vouched, `"app":"demo-partner"`) || !strings.Contains(vouched, `"proof":"api_key","unsigned":true`) || strings.Contains(vouched, "key_id") {
		t.Errorf("the context is %s", vouched)
	}

	b.ask("POST /mcp", testbed.MCP(1, "no/such", "{}")) // refused before it is identified
	b.ask("GET /unmarked/x", "")                        // and before it is a call
	b.Audited(t, audit.Query{}, 5)
	var unsigned int
	testkit.Must(b.AuditLog().Search(audit.Query{}, func(r *audit.Record) error {
		if r.Signed == nil && r.Unsigned != nil && r.Unsigned.Proof == "api_key" && r.Key == identity.APIKeyOf(b.key).ID().String() {
			unsigned++
		}
		return nil
	}))
	if unsigned != 4 {
		t.Errorf("%d of 4 calls are recorded as unsigned", unsigned)
	}
}

func TestStockCallMeetsEveryStage(t *testing.T) {
	t.Parallel()
	replacing := func(file, old, replacement string) func(testbed.Folder) {
		return func(f testbed.Folder) { f.Edit(file, old, replacement) }
	}
	ownLimits := func(limits string) func(testbed.Folder) {
		return replacing(devsetup.GatewayFile, "subject_limits: *roomy", "subject_limits: "+limits)
	}
	for name, c := range map[string]struct {
		change      func(testbed.Folder)
		first, line string
		status      int
		says        string
	}{
		"the grant":                   {replacing(devsetup.GatewayFile, `operations: ["*"]`, `operations: ["/mcp"]`), "", "GET /http/x", 403, "grant"},
		"the policy":                  {replacing("policy.cedar", "// Any known", `forbid (principal, action, resource) when { context.proof == "api_key" }; //`), "", "GET /http/x", 403, "policy"},
		"the rate":                    {ownLimits("{rate: 0.01, burst: 1}"), "GET /http/x", "GET /http/x", 429, "over_limit"},
		"the rate, used up by a ping": {ownLimits("{rate: 0.01, burst: 1}"), "POST /mcp", "POST /mcp", 429, "over_limit"},
		"the streams":                 {ownLimits("{streams: 1}"), "GET /http/stream", "GET /http/stream", 429, "over_limit"},
		"the guard, which masks where it would encrypt": {func(f testbed.Folder) {
			f.Edit(devsetup.GatewayFile, "        operations:", "        roles: [plaintext_reader]\n        operations:")
			f.Edit(devsetup.GatewayFile, "    kind: http\n", "    kind: http\n    guard: {rules: [{detect: [mobile], action: encrypt}]}\n")
		}, "", "GET /http/x", 200, "138****5678"},
	} {
		t.Run(name, func(t *testing.T) {
			b, ping := startStockBank(t, c.change), olderMCP("ping", "{}")
			if c.first != "" && b.ask(c.first, ping).StatusCode != 200 {
				t.Error("the first request was refused")
			}
			expectNative(t, b.ask(c.line, ping), c.status, c.says)
		})
	}
}

func TestStockStreamIsCutWhenItsAuthorityGoes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		withdraw func(*stockBank)
		then     string
	}{
		"its key is revoked": {(*stockBank).revokeKey, "revoked"},
		"its route is closed": {func(b *stockBank) {
			b.Folder.Edit(devsetup.GatewayFile, "kind: http\n"+publicRead+stockMark, "kind: http\n"+publicRead)
			b.Reload()
		}, "not_open"},
		"the gateway stops": {func(b *stockBank) { b.Stop() }, ""},
	} {
		for _, path := range of("/http/stream", "/http/flood") { // which its client does not read meanwhile
			t.Run(name+path, func(t *testing.T) {
				b := startStockBank(t)
				events := bufio.NewReader(b.ask("GET "+path, "").Body)
				testkit.Must(events.ReadString('\n'))
				c.withdraw(b)
				if end := b.Audited(t, audit.Query{}, 1)[0].End; end == "complete" {
					t.Errorf("the log says %s", end)
				}
				if _, err := io.Copy(io.Discard, events); err == nil {
					t.Error("the stream looks complete")
				}
				if c.then != "" {
					expectNative(t, b.ask("GET /http/x", ""), 403, c.then)
				}
			})
		}
	}
}

func TestStockClientsLeavingEndsItsCall(t *testing.T) {
	t.Parallel()
	b := startStockBank(t)
	conn := b.dial()
	conn.Send("GET /http/stream HTTP/1.1\r\nHost: " + b.Address + "\r\nAuthorization: Bearer " + b.key + "\r\n\r\n")
	_ = conn.Close()
	<-b.last.Load().Context().Done()
	if end := b.Audited(t, audit.Query{}, 1)[0].End; end != audit.Aborted {
		t.Errorf("the log says %s", end)
	}
}

func TestReclassedToolAndItsTaskAreClosedToStockClients(t *testing.T) {
	t.Parallel()
	b := startStockBank(t)
	rates, get := testbed.MCP(1, "tools/call", `{"name":"rates","arguments":{"asTask":true}}`), testbed.MCP(1, "tasks/get", `{"taskId":"t1"}`)
	expectNative(t, b.ask("POST /mcp", rates, "Idempotency-Key", "k"), 200, `"t1"`)
	expectNative(t, b.ask("POST /mcp", get), 200, "result")

	b.Folder.Write("tools.yaml", "catalogue:\n  - {tools: [rates], class: {level: A2, impact: L1}}\n  - tools: [hours]\n"+publicRead+stockMark)
	b.Reload()
	expectNative(t, b.ask("POST /mcp", rates, "Idempotency-Key", "k"), 403, "not open")
	expectNative(t, b.ask("POST /mcp", get), 403, "not open")
	expectNative(t, b.ask("POST /mcp", testbed.MCP(1, "tools/list", "{}")), 200, `"tools":[{"name":"hours"}]`)
	testkit.Eventually(t, "the task is cancelled", func() bool { return b.cancelled.Load() > 0 })
}

func TestOlderStockClientAnswersAQuestion(t *testing.T) {
	t.Parallel()
	colleague := identity.NewAPIKey()
	b := startStockBank(t, func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "keep_alive: 15s", "keep_alive: 1s")
		f.Edit(devsetup.GatewayFile, "    services:\n", fmt.Sprintf("    services:\n      - {name: colleague, operations: ['*'], api_keys: [{sm3: '%s'}]}\n", identity.APIKeyOf(colleague).Digest))
	})
	begun := b.ask("POST /mcp", olderMCP("initialize", `{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"c","version":"1"}}`))
	session := of("Mcp-Session-Id", begun.Header.Get("Mcp-Session-Id"))
	question := func() (rest io.Reader, reply string) {
		events := bufio.NewReader(b.ask("POST /mcp", olderMCP("tools/call", `{"name":"rates","arguments":{"askMe":true}}`), session...).Body)
		for {
			if data, is := strings.CutPrefix(testkit.Must(events.ReadString('\n')), "data: "); is {
				return events, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, jsonscan.Get([]byte(data), "id"))
			}
		}
	}

	rest, reply := question()
	askUnsigned(b.gateway, "DELETE /mcp", "", append(session, "Authorization", "Bearer "+colleague)...) // which is not this session
	b.Folder.Edit(devsetup.GatewayFile, "path: /unmarked/", "path: /renamed/")
	b.Reload()
	expectNative(t, b.ask("POST /mcp", reply, session...), 202, "")
	if got := string(testkit.Must(io.ReadAll(rest))); !strings.Contains(got, `"content":[]`) {
		t.Errorf("the call ended with %s", got)
	}

	rest, _ = question()
	b.revokeKey()
	if _, err := io.ReadAll(rest); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a revoked client's wait ended with %v", err)
	}
}
