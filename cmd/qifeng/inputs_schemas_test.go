package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// argumentRules are schemas of one argument, as servers write them, with values that keep and that break each.
var argumentRules = []struct {
	schema       string
	keep, breaks []string
}{
	{`{"pattern":"^(?!\\.)[\\w.]+@[a-z.]+$"}`, []string{`"ann.li@bank.cn"`}, []string{`".ann@bank.cn"`, `"安@bank.cn"`, `"ann@bank.cn\n"`}},
	{`{"pattern":"^[\\u4e00-\\u9fa5]{2,20}$"}`, []string{`"张三"`, `"\u5f20\u4e09"`}, []string{`"张"`, `"Ann"`}},
	{`{"pattern":"^.{1,2000}$"}`, []string{`"` + strings.Repeat("贷", 2000) + `"`}, []string{`""`, `"a\rb"`, `"` + strings.Repeat("a", 2001) + `"`}},
	{`{"pattern":"^(?=.*\\d)(?=.*[A-Z]).{8,}$"}`, []string{`"Abcdefg1"`}, []string{`"abcdefg1"`, `"Abcdefg１"`}},
	{`{"pattern":"^(?<digit>\\d)\\k<digit>(?<!00)$"}`, []string{`"11"`}, []string{`"12"`, `"00"`}},
	{`{"pattern":"^\\p{Script=Han}+\\s\\u{1F600}[^]$"}`, []string{`"张\u3000😀\n"`}, []string{`"a 😀b"`}},
	{`{"pattern":"^[\\w-.]+\\/\\d{4}\\-\\d\\d$"}`, []string{`"a-b.c/2026-01"`}, []string{`"a,b/2026-01"`}},
	{`{"type":"string","nullable":true}`, []string{`null`, `"a"`}, []string{`1`}},
	{`{"type":"array","nullable":true,"items":{"type":"integer","nullable":true}}`, []string{`null`, `[null,1.0]`}, []string{`["1"]`}},
	{`{"type":"string","nullable":false}`, []string{`"a"`}, []string{`null`}},
	{`{"type":"string","format":"date-time"}`, []string{`"tomorrow"`}, []string{`1`}},
	{`{"type":"string","format":"regex"}`, []string{`"("`}, []string{`1`}},
}

// A toolServer lists its tools in two pages, of which the last leads back to the first, on streams that it leaves open.
// Each call's result is its argument "result".
type toolServer struct {
	restarted    atomic.Bool
	lists, calls atomic.Int64
}

func (u *toolServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if testbed.AnswerProbe(w, r) {
		return
	}
	body, result := testkit.Must(io.ReadAll(r.Body)), `{"content":[],"served":true}`
	if r.Header.Get("Mcp-Method") == "tools/list" {
		u.lists.Add(1)
		result = u.page(string(jsonscan.Get(body, "params", "cursor")) == `"2"`)
	} else if u.calls.Add(1); r.Header.Get("Mcp-Name") == "balance" {
		result = string(jsonscan.Get(body, "params", "arguments", "result"))
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\n\n", jsonscan.Get(body, "id"), result)
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func (u *toolServer) page(last bool) string {
	if last {
		required := map[bool]string{false: `["a","b"]`, true: `["b","a"]`}[u.restarted.Load()]
		return `{"nextCursor":"","tools":[{"name":"balance","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["cny"]}},` +
			`{"name":"stall","inputSchema":{"properties":{"v":{"pattern":"^(?=a)(a|aa)+\\1$"}}}},` +
			`{"name":"pair","inputSchema":{"required":` + required + `,"properties":{"a":{"required":` + required + `}}}}]}`
	}
	var tools []string
	for i, rule := range argumentRules {
		tools = append(tools, fmt.Sprintf(`{"name":"rule%d","inputSchema":{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"v":%s}}}`, i, rule.schema))
	}
	return `{"nextCursor":"2","tools":[` + strings.Join(tools, ",") + `]}`
}

func TestToolsAsServersWriteThem(t *testing.T) {
	t.Parallel()
	upstream, names := new(toolServer), "balance, stall, pair"
	for i := range argumentRules {
		names += fmt.Sprint(", rule", i)
	}
	s := initialise(t, upstream)
	s.addRoute("/unpinned", "mcp", "/unpinned")
	s.write("tools.yaml", "catalogue: [{tools: ["+names+"], class: {level: A1, impact: L1}}]")
	s.edit("gateway.yaml", "    kind: mcp\n", "    kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}\n    guard: {rules: [{detect: [card], action: mask}]}\n")
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
	pinning, pins := upstream.lists.Load(), s.read("pins.json")
	o := s.operate()
	s.serveAdapter()

	t.Run("a list that leads back and stays open ends", func(t *testing.T) {
		if pinning > 3 {
			t.Errorf("pinning took %d requests", pinning)
		}
		list := s.ask("POST", "/mcp", testbed.MCP(1, "tools/list", "{}"))
		if strings.Count(list, `"rule0"`) != 1 || strings.Count(list, `"pair"`) != 1 || strings.Contains(list, "nextCursor") {
			t.Errorf("got %s", list)
		}
		has(t, s.ask("POST", "/unpinned", testbed.MCP(1, "tools/list", "{}")), "200 ", `"rule0"`)
	})
	t.Run("patterns, nullable and format", func(t *testing.T) {
		for i, rule := range argumentRules {
			before := upstream.calls.Load()
			for _, value := range rule.keep {
				has(t, rule.schema+value+s.ask("POST", "/mcp", calling(fmt.Sprint("rule", i), `{"v":`+value+`}`)), `"served":true`)
			}
			for _, value := range rule.breaks {
				has(t, s.ask("POST", "/mcp", calling(fmt.Sprint("rule", i), `{"v":`+value+`}`)), "200 ", `"isError":true`, "breaks the rule #/properties/v/")
			}
			if calls := upstream.calls.Load() - before; int(calls) != len(rule.keep) {
				t.Errorf("%s: the upstream had %d calls", rule.schema, calls)
			}
		}
	})
	t.Run("a pattern that takes too long refuses", func(t *testing.T) {
		has(t, s.ask("POST", "/mcp", calling("stall", `{"v":"`+strings.Repeat("a", 80)+`!"}`)), "400 ", "too_complex")
	})
	t.Run("required in another order", func(t *testing.T) {
		upstream.restarted.Store(true)
		s.run(0, "", "tools", "diff", "-c", s.path("gateway.yaml"))
		o.reload(reloaded)
		has(t, s.ask("POST", "/mcp", calling("pair", `{"a":1,"b":2}`)), `"served":true`)
		if s.read("pins.json") != pins {
			t.Error("the pins have changed")
		}
	})
	t.Run("a tool's error passes its output schema but not the guard", func(t *testing.T) {
		failed := `{"result":{"isError":true,"content":[],"structuredContent":{"frozen":"6222021234567894"}}}`
		alerts := strings.Count(o.stderr.String(), "alert=true")
		has(t, s.ask("POST", "/mcp", calling("balance", failed)), "200 ", `"isError":true`, `"frozen":"622*********7894"`)
		if strings.Count(o.stderr.String(), "alert=true") != alerts {
			t.Errorf("it raised an alert: %s", &o.stderr)
		}
		for _, noError := range []string{"false", `"true"`} {
			has(t, s.ask("POST", "/mcp", calling("balance", strings.Replace(failed, "true", noError, 1))), "upstream_error")
		}
	})
}

func TestTheFirstReleasesPinsHoldAServerThatHasReorderedItsSchema(t *testing.T) {
	t.Parallel()
	const tools = `{"tools":[{"name":"payee","inputSchema":{}},{"name":"statement","description":"对账单","outputSchema":{"required":["next","rows"]},` +
		`"inputSchema":{"type":"object","required":["from","to","account"],"dependentRequired":{"page":["order","size"]},` +
		`"properties":{"account":{"type":["null","string"]},"currency":{"enum":["CNY","EUR","USD"]}}}}]}`
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) {
			result := map[bool]string{true: tools, false: `{"content":[],"structuredContent":{"rows":[],"next":"served"}}`}[r.Header.Get("Mcp-Method") == "tools/list"]
			answering(200, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "id"), result))(w, r)
		}
	}))
	s.write("pins.json", string(testkit.Must(os.ReadFile("../../internal/content/catalogue/testdata/pins-1-sets.json"))))
	s.write("tools.yaml", "catalogue: [{tools: [payee, statement], class: {level: A1, impact: L1}}]")
	s.edit("gateway.yaml", "    kind: mcp\n", "    kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}\n")
	s.serve()
	s.serveAdapter()

	has(t, s.ask("POST", "/mcp", calling("statement", `{"account":"A","from":1,"to":2}`)), `"next":"served"`)
	has(t, s.ask("POST", "/mcp", calling("statement", `{"account":"A"}`)), `"isError":true`, "#/required")
	matches(t, s.tools(1, "not as pinned", "diff"), `payee +changed`)
}
