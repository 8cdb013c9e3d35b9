package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// stall among a stream's events is a pause that the guard does not wait out.
const stall = ""

func sendEvents(w http.ResponseWriter, events ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if event == stall {
			time.Sleep(2 * time.Second)
			continue
		}
		_, _ = fmt.Fprintf(w, "data: %s\n\n", event)
		_ = http.NewResponseController(w).Flush()
	}
}

// carelessBank masks nothing. Its numbers are made up.
func carelessBank() http.Handler {
	const account = `{"card":"6222021234567894","id":"11010519491231002X","old_id":"110105491231002","mobile":"13812345678",` +
		`"note":"The fund manages 13512345678","amount":13500000000,"order_ref":"4111111111111111","txn_ref":"6222021234567894"}`
	mux := http.NewServeMux()
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("X-Customer", "13812345678")
			_, _ = io.WriteString(w, body)
		})
	}
	answer("/", testbed.Card("officer"))
	answer("/http/account", account)
	answer("/a2a/tasks/t", `{"id":"t","contextId":"c-t","status":{"state":"TASK_STATE_COMPLETED"},"artifacts":[{"artifactId":"a","parts":[{"text":"it is 13812345678 ok"}]}]}`)
	mux.HandleFunc("/a2a/message:stream", func(w http.ResponseWriter, _ *http.Request) {
		sendEvents(w, testbed.Task("t", "WORKING"), testbed.Chunk("t", "it is 138123"), stall, testbed.Chunk("t", "45678 ok"), testbed.Status("t", "COMPLETED"))
	})
	mux.HandleFunc("/http/split", func(w http.ResponseWriter, _ *http.Request) { sendEvents(w, "it is 138123456", "78 ok") })
	mux.HandleFunc("/http/stalled", func(w http.ResponseWriter, _ *http.Request) { sendEvents(w, "it is 138123456", stall, "78 ok") })
	mux.HandleFunc("/http/fields", func(w http.ResponseWriter, _ *http.Request) {
		sendEvents(w, "x\nevent: to-13812345678\nid: 13912345678")
	})
	mux.HandleFunc("/http/cut", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"+`{"balance":12`)
		_ = conn.Close()
	})
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if testbed.AnswerProbe(w, r) {
			return
		}
		id := jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "id")
		progress := func(text string) string {
			return `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1,"message":"` + text + `"}}`
		}
		result := `{"tools":[{"name":"get_balance","inputSchema":{"type":"object","properties":{"account":{"type":"string"}}}}],"prompts":[],"resourceTemplates":[]}`
		switch r.Header.Get("Mcp-Method") {
		case "tools/call":
			sendEvents(w, progress("it is 138123456"), progress("78 ok"), string(mcp.Respond(id, []byte(`{"content":[],"structuredContent":`+account+`}`))))
			return
		case "resources/read":
			result = `{"cacheScope":"public","ttlMs":1000,"contents":[{"uri":"bank://statement","blob":"MTM4MTIzNDU2Nzg="}]}`
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(mcp.Respond(id, []byte(result)))
	})
	return mux
}

func TestWhatLeavesAProductionSetUp(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(carelessBank())
	t.Cleanup(upstream.Close)
	s := &setup{t: t, dir: t.TempDir(), gateway: testkit.FreeAddress()}
	s.run(0, "", "init", s.dir, "--production", "--authority", s.gateway, "--listen", s.gateway, "--upstream", upstream.URL)
	s.supplyFiles()
	s.write("partner/first-agent.token", strings.Repeat("ab", 32))
	s.supplyDevice("gateway.yaml", "bank/sign")
	s.supplyDevice("adapter.yaml", "partner/sign")
	const accountData = "class: {level: A2, impact: L1}"
	s.edit("gateway.yaml", "accounts: []", "accounts: [a]")
	s.edit("gateway.yaml", "- /mcp tools/list", "- /mcp\n          - /a2a/\n          - /http/")
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    "+accountData)
	s.edit("gateway.yaml", "\nroutes:", "\nroutes:\n  - {path: /http/, kind: http, methods: [GET], encrypt: true, response_headers: [x-customer], "+accountData+", upstream: "+upstream.URL+"/http/}")
	s.edit("adapter.yaml", "\nroutes:", "\nroutes:\n  - {path: /http/, kind: http}")
	if strings.Contains(s.read("gateway.yaml"), "guard:") {
		t.Fatal("the set-up has a guard of its own, so this would not show the default")
	}
	s.run(0, "", "card", "pin", "-c", s.path("gateway.yaml"))
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
	s.serve("--first-start")

	const account = `{"card":"622*********7894","id":"110***********002X","old_id":"110********1002","mobile":"138****5678",` +
		`"note":"The fund manages 13512345678","amount":13500000000,"order_ref":"4111111111111111","txn_ref":"622*********7894"}`
	type exchange struct {
		args []string
		exit int
		want []string
	}
	get := func(target string, want ...string) exchange { return exchange{[]string{"-i", target}, 0, want} }
	send := []string{"/a2a/message:stream", "-H", "A2A-Version: 1.0", "-d", `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"data":{"account":"a"}}]}}`}
	for name, exchanges := range map[string][]exchange{
		"an answer and its headers": {get("/http/account", account, "X-Customer: 138****5678")},
		"a tool's progress and result": {{
			[]string{"/mcp", "--mcp", "tools/call", "-d", `{"name":"get_balance","arguments":{"account":"a"}}`}, 0, []string{"it is 138****56", "78 ok", account},
		}},
		"plain events":              {get("/http/split", "it is 138****56", "78 ok")},
		"a stall":                   {get("/http/stalled", "it is 138123456", "** ok")},
		"an event's type and ID":    {get("/http/fields", "to-138****5678", "139****5678")},
		"an answer that is cut off": {{[]string{"/http/cut"}, 1, []string{"upstream_error"}}},
		"a resource": {{
			[]string{"/mcp", "--mcp", "resources/read", "-d", `{"uri":"bank://statement"}`}, 0, []string{`"cacheScope":"private"`, `"blob":"MTM4KioqKjU2Nzg="`},
		}},
		"a task that stalls, is sent again and is fetched": {
			{send, 0, []string{`"it is 138123"`, `"***** ok"`}},
			{send, 0, []string{`"it is 138***"`, `"***** ok"`}},
			{[]string{"/a2a/tasks/t", "-H", "A2A-Version: 1.0"}, 0, []string{`"it is 138******** ok"`}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, e := range exchanges {
				p := launch(t, append([]string{"call", "-c", s.path("adapter.yaml")}, e.args...)...).expectExit(t, e.exit, "")
				for _, want := range e.want {
					if got := p.stdout.String() + p.stderr.String(); !strings.Contains(got, want) {
						t.Errorf("want %s, got:\n%s", want, got)
					}
				}
			}
		})
	}
}
