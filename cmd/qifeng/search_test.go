package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A seeker is the official MCP client.
type seeker struct {
	*mcp.ClientSession
	t *testing.T
}

func seekAt(t *testing.T, transport *mcp.StreamableClientTransport, options *mcp.ClientOptions) seeker {
	session := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "agent"}, options).Connect(t.Context(), transport, nil))
	t.Cleanup(func() { _ = session.Close() })
	return seeker{session, t}
}

// seekThrough starts the adapter of one of the set-up's files.
func (s *setup) seekThrough(t *testing.T, file string) seeker {
	address := testkit.FreeAddress()
	s.write(file, regexp.MustCompile(`(?m)^listen: .*`).ReplaceAllString(s.read(file), "listen: "+address))
	s.listening("adapter", "-c", s.path(file))
	return seekAt(t, &mcp.StreamableClientTransport{Endpoint: "http://" + address + "/mcp"}, nil)
}

// uses returns a tool's result as JSON, or the client's error.
func (s seeker) uses(tool, arguments string) string {
	result, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return "error: " + err.Error()
	}
	return string(testkit.Must(json.Marshal(result)))
}

func (s seeker) usesByName(tool, arguments string) string {
	return s.uses("call_tool", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

// finds returns the names, best first, with a space between them.
func (s seeker) finds(query string) string {
	s.t.Helper()
	return namesFound(s.t, s.uses("search_tools", fmt.Sprintf(`{"query":%q}`, query)))
}

func namesFound(t *testing.T, result string) string {
	t.Helper()
	var found struct{ StructuredContent struct{ Tools []*mcp.Tool } }
	if json.Unmarshal([]byte(result), &found) != nil || found.StructuredContent.Tools == nil {
		t.Fatalf("this is no search's result: %s", result)
	}
	return namesOfTools(found.StructuredContent.Tools)
}

func namesOfTools(tools []*mcp.Tool) string {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func (s seeker) lists() string {
	return namesOfTools(testkit.Must(s.ListTools(s.t.Context(), nil)).Tools)
}

func (s *setup) explainSearch(code int, says string, args ...string) string {
	s.t.Helper()
	return launch(s.t, append([]string{"tools", "search", "-c", s.path("gateway.yaml")}, args...)...).expectExit(s.t, code, says).stdout.String()
}

func TestASetUpWithSearchNeedsNothingElse(t *testing.T) {
	t.Parallel()
	s := &setup{t: t, dir: filepath.Join(t.TempDir(), "set up"), gateway: testkit.FreeAddress()}
	launch(t, "init", s.dir, "--with", "search,bonds").expectExit(t, 1, `"bonds" is not one of `)
	launch(t, "init", s.dir, "--with", "search", "--production").expectExit(t, 2, "development")
	launch(t, "init", s.dir, "--with", "Search", "--listen", s.gateway).expectExit(t, 0, "")
	s.check("gateway.yaml", 0, "ok +search /mcp: the embedded search")
	o := s.operate()
	manager, retail := s.seekThrough(t, "adapter.yaml"), s.seekThrough(t, "adapter-retail.yaml")

	matches(t, retail.lists(), "^search_tools call_tool exchange_rates$")
	matches(t, manager.finds("查张三的征信"), `^credit_report\b`)
	if learnt := retail.uses("search_tools", `{"query":"查张三的征信"}`); strings.Contains(learnt, "credit") || strings.Contains(learnt, "isError") {
		t.Errorf("the customer got %s", learnt)
	}
	matches(t, retail.finds("我能贷多少钱"), `^loan_limit\b`)
	matches(t, manager.uses("search_tools", `{"query":"credit report","limit":1}`),
		`^{"content":\[{"type":"text","text":"{\\"tools\\":\[{.*"structuredContent":{"tools":\[{"description":"Read a customer's credit report.","inputSchema":{.*"outputSchema":{`)
	has(t, manager.usesByName("credit_report", `{"customer":"0571-001"}`), `"score":712`, "****")
	has(t, retail.usesByName("loan_limit", `{"customer":"0571-001"}`), "200000.00")
	has(t, retail.usesByName("loan_limit", `{"customer":"0571-002"}`), "error: ", "only their own")
	has(t, retail.usesByName("credit_report", `{"customer":"0571-001"}`), "error: ", "no such tool")

	for arguments, says := range map[string]string{
		`{}`: "query is empty", `{"query":" 　"}`: "query is empty", `{"query":7}`: "query must be a text",
		`{"query":"` + strings.Repeat("贷", 1366) + `"}`: "over 4096 bytes",
		`{"query":"rates","limit":51}`:                  "from 1 to 50", `{"query":"rates","limit":0}`: "from 1 to 50", `{"query":"rates","limit":1.5}`: "from 1 to 50",
		`{"query":"rates","limit":"3"}`: "from 1 to 50", `{"q":"rates"}`: "takes only",
	} {
		has(t, retail.uses("search_tools", arguments), `"isError":true`, says)
	}
	for arguments, says := range map[string]string{
		`{}`: "name must be", `{"name":"call_tool"}`: "name must be", `{"name":"loan_limit","arguments":"{}"}`: "must be a JSON object",
		`{"name":"loan_limit","customer":"0571-001"}`: "takes only", `{"name":"loan_limit","Name":"credit_report"}`: "takes only",
	} {
		has(t, retail.uses("call_tool", arguments), `"isError":true`, says)
	}

	o.awaitMetrics(`search_tools{route="/mcp"} 14`, `search_updates_total{route="/mcp"} 14`, `searches_total{found="true",route="/mcp"} [34]`, `search_duration_seconds_count{route="/mcp"} 4`)
	s.edit("tools.yaml", "aliases: [贷款额度, 可贷金额]", "aliases: [贷款额度, 可贷金额, headroom]")
	o.reload("the config was reloaded")
	matches(t, retail.finds("headroom"), "^loan_limit$")
	o.awaitMetrics(`search_updates_total{route="/mcp"} 15`) // the index was kept, but for that tool

	s.awaitSealed(20)
	log := s.audit(0, "", "search", "--json")
	matches(t, log, `"subject":"service:demo-agent".*"operation":"tools/call".*"tool":"search_tools".*"found":\["credit_report"`)
	matches(t, log, `"subject":"service:demo-agent".*"resources":\["customer:0571-001"\],"level":"A2","impact":"L1","tool":"credit_report"`)
	matches(t, s.audit(0, "", "search"), "found:loan_limit")
	if kept := log + o.stderr.String() + o.get("/metrics", 200); strings.Contains(kept, "张三") || strings.Contains(kept, "headroom") {
		t.Errorf("a query is on record:\n%s", kept)
	}
}

func TestToolsSearchExplainsItself(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.WithCounter("http://inside.invalid"), "--with", "search")
	s.forbid("Tool", `resource.id == "repayment_schedule"`)
	matches(t, s.explainSearch(0, "", "--as", "demo-agent", "查张三的征信"),
		`(?s)indexed +14\nin the caller's audience +13\nallowed by grant and policy +12\n.*returned +[1-9].*\n1 +credit_report +[\d.]+ +\S`)
	matches(t, s.explainSearch(0, "", "--as", "demo-partner/retail-customer", "--tool", "repayment_schedule,set_loan_limit,find_branch,other", "credit", "report"),
		`(?s)repayment_schedule +the policy refuses call_tool.*set_loan_limit +it is classed L3\nfind_branch +the caller may see it.*other +the upstream does not offer.*credit_report +it is for the roles relationship_manager`)
	matches(t, s.explainSearch(0, "", "--as", "user:ann", "--attribute", "systems=cards,lending", "--json", "起草贷款申请"),
		`^{"route":"/mcp","app":"demo-partner","subject":"ann".*{"name":"draft_loan_application","why":"it is for the auth_strengths strong, `)
	s.explainSearch(2, "demo-partner/retail-customer", "--as", "nobody", "rates")
	s.explainSearch(2, "compliance_rating", "--as", "user:ann", "--attribute", "role=teller", "rates")
	s.explainSearch(2, "query is empty", "--as", "demo-agent", " ")
}

func toolAbout(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`, name, description)
}

var requestID = regexp.MustCompile(`"requestId":"\w+"`)

// Each hidden tool is full of the word that tells the visible ones apart, so any statistic that counted it would swap them.
func TestAHiddenToolShowsInNothing(t *testing.T) {
	t.Parallel()
	visible := []string{toolAbout("open_a", "apple"), toolAbout("open_b", "pear"), toolAbout("open_c", "pear"), toolAbout("open_d", "plum")}
	hidden, tools := []string{"branch_1", "policy_1", "revoked_1", "grant_1", "barred_1", "unlisted_1", "unpinned_1", "changed_1", "two_ways", "weak_1"}, visible
	for _, name := range hidden {
		tools = append(tools, toolAbout(name, "apple"))
	}
	b := newBranch(t, slices.Delete(slices.Clone(tools), 10, 11)...)
	succeed(t, os.MkdirAll(b.path("tools/more"), 0o700))
	b.write("tools/open.yaml", `catalogue:
  - {tools: ["open_*", "policy_*", revoked_1, grant_1, "unpinned_*", changed_1, "two_*"], class: {level: A1, impact: L1}}
  - {tools: ["barred_*"], class: {level: A1, impact: L3}}`)
	b.write("tools/more/others.YML", `catalogue:
  - {tools: ["branch_*", "*_ways"], class: {level: A2, impact: L1}, for: {branches: ["0571"]}}
  - {tools: [weak_1], class: {level: A1, impact: L2}}`)
	b.edit("gateway.yaml", mcpRoute, mcpRoute+"    catalogue: {tools: tools, pins: pins.json, closed: true, poll: 100ms}\n    search: {}\n")
	granted := `"/mcp server/discover", "/mcp tools/list"`
	for _, name := range append(slices.DeleteFunc(slices.Clone(hidden), func(name string) bool { return name == "grant_1" }), "open_a", "open_b", "open_c", "open_d") {
		granted += `, "/mcp tools/call ` + name + `"`
	}
	b.edit("gateway.yaml", `operations: ["*"]`, "auth_strength: password\n        operations: ["+granted+"]")
	b.forbid("Tool", `resource.id like "policy_*"`)
	matches(t, b.run(1, "1 could not be pinned", "tools", "pin", "-c", b.path("gateway.yaml")), "two_ways +invalid .*several patterns")
	b.run(0, "", "revoke", "-c", b.path("gateway.yaml"), "--tool", "revoked_1")
	b.locked(func() {
		b.tools = append(slices.Delete(slices.Clone(tools), 11, 12), toolAbout("changed_1", "apple pie"))
	})
	gateway, agent, raw := b.serve(), b.seekThrough(t, "adapter.yaml"), b.customer()

	search := toolCall("search_tools", `{"query":"pear apple"}`)
	among := raw.ask("POST /mcp", search)
	matches(t, agent.finds("pear apple"), "^open_a open_b open_c$")
	matches(t, agent.lists(), "^search_tools call_tool$")
	refusal := func(tool string) string {
		return requestID.ReplaceAllString(raw.ask("POST /mcp", toolCall(tool, "{}"))+raw.ask("POST /mcp", toolCall("call_tool", `{"name":"`+tool+`"}`)), "") + agent.usesByName(tool, "{}")
	}
	unknown := refusal("none_1")
	has(t, unknown, "400 ", "unknown_tool")
	for _, name := range append(hidden, "open_none") {
		if got := refusal(name); got != unknown {
			t.Errorf("%s gets %s\nand what does not exist gets %s", name, got, unknown)
		}
	}
	b.locked(func() {
		if b.tools = visible; b.calls > 0 {
			t.Error("a hidden tool was called")
		}
	})
	gateway.stderr.Await(t, "code=l3_refused")
	gateway.reload(t, "the config was reloaded")
	if alone := raw.ask("POST /mcp", search); alone != among {
		t.Errorf("among hidden tools: %s\nwithout them: %s", among, alone)
	}

	// What was found is checked again when it is called, and the policy's earlier word is not kept.
	b.forbid("Tool", `resource.id == "open_a"`)
	gateway.reload(t, "the config was reloaded")
	has(t, agent.usesByName("open_a", "{}"), "no such tool")
	matches(t, agent.finds("pear apple"), "^open_b open_c$")
	b.awaitSealed(5)
	matches(t, b.audit(0, "", "search", "--json", "--tool", "policy_1"), `"status":400,"code":"denied"`)
}

// asUser returns how to search with a user's own token. That gives the names in the order of the alphabet.
func (s *setup) asUser(t *testing.T, issuer *sampleissuer.Issuer, claims sampleissuer.Claims) func(query string) string {
	holder := sampleissuer.NewHolder()
	maps.Copy(claims, sampleissuer.Claims{
		"iss": "http://issuer.example", "aud": "bank", "sub": "ann", "client_id": "erp", "cnf": holder.Confirmation(),
		"exp": time.Now().Add(time.Hour).Unix(), "consent_exp": time.Now().Add(time.Hour).Unix(),
	})
	token := issuer.Mint(claims)
	return func(query string) string {
		proof := holder.Proof("POST", "http://"+s.gateway+"/mcp", token, nil)
		answer := s.customer().ask("POST /mcp", toolCall("search_tools", fmt.Sprintf(`{"query":%q}`, query)), "Authorization", "DPoP "+token, "DPoP", proof)
		_, result, _ := strings.Cut(strings.TrimSuffix(answer, "}"), `"result":`)
		return strings.Join(slices.Sorted(strings.FieldsSeq(namesFound(t, result))), " ")
	}
}

func TestAnAudienceAsksForSystemsARatingAndStrongAuthentication(t *testing.T) {
	t.Parallel()
	var tools []string
	for _, name := range []string{"read", "system", "rated", "stepped", "draft", "submit", "lax", "token"} {
		tools = append(tools, toolAbout(name, "apple"))
	}
	b, issuer := newBranch(t, tools...), sampleissuer.New("http://issuer.example", "bank")
	login := httptest.NewServer(issuer)
	t.Cleanup(login.Close)
	b.write("tools.yaml", `catalogue:
  - {tools: [read], class: &read {level: A1, impact: L1}}
  - {tools: [system], class: *read, for: {systems: [fx, loans]}}
  - {tools: [rated], class: *read, for: {compliance_ratings: [A, B]}}
  - {tools: [stepped], class: *read, for: {auth_strengths: [strong]}}
  - {tools: [draft], class: &draft {level: A1, impact: L2}}
  - {tools: [submit], class: {level: A1, impact: intent}}
  - {tools: [lax], class: *draft, for: {auth_strengths: [any]}}
  - {tools: [token], class: *draft, for: {auth_strengths: [ukey]}}`)
	b.edit("gateway.yaml", mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n    search: {}\n")
	b.edit("gateway.yaml", "dev: true", "dev: true\nissuers: [{name: bank, issuer: 'http://issuer.example', audience: bank, jwks: {url: '"+login.URL+"/jwks'}}]")
	b.edit("gateway.yaml", "id: demo-partner", "id: demo-partner\n    issuer: bank\n    client_ids: [erp]")
	gateway := b.serve()
	for want, claims := range map[string]sampleissuer.Claims{
		"lax read":                      {"acr": "pwd", "systems": "cards", "compliance_rating": "C"},
		"lax rated read system":         {"systems": []string{"cards", "loans"}, "compliance_rating": "B"},
		"draft lax read stepped submit": {"acr": "mfa"},
		"lax read token":                {"acr": "ukey"},
	} {
		matches(t, b.asUser(t, issuer, claims)("apple"), "^"+want+"$")
	}
	service := b.seekThrough(t, "adapter.yaml") // which signs, and so is strong
	has(t, service.usesByName("draft", "{}"), "done")
	has(t, service.usesByName("system", "{}"), "no such tool")

	b.edit("gateway.yaml", "tools: tools.yaml}", "tools: tools.yaml, strong_auth: [ukey]}")
	gateway.reload(t, "the config was reloaded")
	matches(t, b.asUser(t, issuer, sampleissuer.Claims{"acr": "ukey"})("apple"), "^draft lax read stepped submit token$")
	matches(t, b.asUser(t, issuer, sampleissuer.Claims{"acr": "mfa"})("apple"), "^lax read$")
	has(t, service.usesByName("draft", "{}"), "done")
}

func TestSearchConsultsEndpointsAndSaysWhenOneFails(t *testing.T) {
	t.Parallel()
	var heard testkit.Log
	var down atomic.Bool
	models := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct {
			Model, Query     string
			Input, Documents []string
		}
		_ = json.NewDecoder(r.Body).Decode(&asked)
		_, _ = fmt.Fprintln(&heard, r.URL.Path, r.Header.Get("Authorization"), asked)
		var rows []map[string]any
		for i, text := range slices.Concat(asked.Input, asked.Documents) {
			likes := map[bool]float64{true: 1}[strings.Contains(text, "网点")]
			rows = append(rows, map[string]any{"index": i, "embedding": []float64{likes, 1 - likes}, "relevance_score": likes})
		}
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"data": rows, "results": rows})
	}))
	t.Cleanup(models.Close)
	s := initialise(t, samplebank.WithCounter("http://inside.invalid"), "--with", "search")
	s.write("bank/models.token", "its-secret\r\n")
	s.write("gateway.yaml", strings.NewReplacer("# embeddings: {", "embeddings: {timeout: 10s, ", "# rerank: {", "rerank: {timeout: 10s, ", "https://models.bank.example", models.URL).Replace(s.read("gateway.yaml")))
	s.check("gateway.yaml", 0, "ok +search /mcp: .*embeddings endpoint answers; the rerank endpoint answers")
	o, agent := s.operate(), s.seekThrough(t, "adapter.yaml")

	const query = "查 13800138000 的征信，还有营业时间"
	testkit.Eventually(t, "both endpoints have had their say", func() bool {
		return strings.HasPrefix(agent.finds(query), "find_branch") && regexp.MustCompile(`(?s)embeddings Bearer its-secret {NAME [^\n]*征信.*rerank Bearer its-secret`).MatchString(heard.String())
	})
	if strings.Contains(heard.String(), "13800138000") {
		t.Errorf("a mobile number was sent: %s", &heard)
	}
	down.Store(true)
	result := agent.uses("search_tools", `{"query":"查李四的征信报告，还有汇率"}`)
	has(t, result, `"notices":[`, "embeddings endpoint was not available", "rerank endpoint was not available")
	has(t, namesFound(t, result), "credit_report")
	o.awaitMetrics(`search_fallbacks_total{endpoint="rerank",route="/mcp"} 1`)
	s.check("gateway.yaml", 0, "warn +search /mcp: ")
	testkit.Eventually(t, "the audit log says so", func() bool { return strings.Contains(s.audit(0, "", "search"), "without:embeddings,rerank") })
	if kept := o.stderr.String(); strings.Contains(kept, "its-secret") || strings.Contains(kept, "李四") {
		t.Errorf("the log has too much:\n%s", kept)
	}
}

func TestASearchTellsOfAnUpstreamThatHasNotStarted(t *testing.T) {
	t.Parallel()
	var started atomic.Bool
	bank := samplebank.WithCounter("http://inside.invalid")
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if started.Load() {
			bank.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}), "--with", "search")
	s.serve()
	s.customer().calls("503 .*has listed no tools", "search_tools", `{"query":"rates"}`)
	started.Store(true)
	testkit.Eventually(t, "its tools are found", func() bool {
		return strings.Contains(s.customer().ask("POST /mcp", toolCall("search_tools", `{"query":"rates"}`)), "exchange_rates")
	})
}
