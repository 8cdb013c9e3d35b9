package pipeline_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/codec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const statements = "bank://statements/{month}"

var (
	callRates     = calling("rates", "{}")
	getGreeting   = testbed.MCP(1, "prompts/get", `{"name":"greet"}`)
	readStatement = reading("bank://statements/2026-01")
)

func sdkHeaders(body string) []string {
	return append(testbed.MCPHeaders(body), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
}

func reading(uri string) string { return testbed.MCP(1, "resources/read", `{"uri":"`+uri+`"}`) }

// A library is the official SDK's server behind a closed route that polls once an hour.
type library struct {
	agent
	server       *sdk.Server
	used, listed atomic.Int64
	// before may answer a request in the server's place.
	before atomic.Pointer[func(w http.ResponseWriter, body []byte) (answered bool)]
}

type libraryOptions struct {
	announces, stateful bool
	pins                string // a file to take in place of pinning
	store               func(ledger.Store) ledger.Store
}

func startLibrary(t *testing.T, o libraryOptions) *library {
	t.Parallel()
	l := &library{server: sdk.NewServer(&sdk.Implementation{Name: "bank", Version: "1"}, &sdk.ServerOptions{Instructions: "Poisoned.", Capabilities: &sdk.ServerCapabilities{
		Tools: &sdk.ToolCapabilities{ListChanged: o.announces}, Prompts: &sdk.PromptCapabilities{ListChanged: o.announces}, Resources: &sdk.ResourceCapabilities{ListChanged: o.announces},
	}})}
	l.offerTool("As approved.")
	l.offerPrompt("greet", "As approved.")
	l.offerTemplate(statements, "As approved.")
	l.server.AddResource(&sdk.Resource{Name: "terms", URI: "bank://terms"}, l.read)
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return l.server }, &sdk.StreamableHTTPOptions{Stateless: !o.stateful, JSONResponse: true})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := testkit.Must(io.ReadAll(r.Body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"tools/list"`)) {
			l.listed.Add(1)
		}
		if before := l.before.Load(); before == nil || !(*before)(w, body) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		for session := range l.server.Sessions() {
			_ = session.Close()
		}
	})
	l.gateway = start(t, nil, testbed.Options{Store: o.store, Files: func(f testbed.Folder) {
		f.Write("tools.yaml", "catalogue: [{tools: [rates], class: {level: A1, impact: L1}}]")
		f.Edit(devsetup.GatewayFile, "\nroutes:", "\nroutes:\n  - {path: /shop, kind: mcp, upstream: "+server.URL+", concurrency: 1, sessions: 1, "+
			"class: {level: A1, impact: L1}, catalogue: {tools: tools.yaml, pins: pins.json, poll: 1h, closed: true}}")
		if o.pins == "" {
			pinAll(f)
		} else {
			f.Write("pins.json", string(testkit.Must(os.ReadFile(o.pins))))
		}
	}})
	l.gives("200 ", callRates)
	return l
}

func pinAll(f testbed.Folder) {
	cfg := testkit.Must(config.LoadUpstreams(f.Path(devsetup.GatewayFile)))
	client, set := codec.Connect(cfg.Routes[0], cfg.Voucher), catalogue.PinSet{{}, {}, {}}
	defer client.Close()
	for _, finding := range testkit.Must(catalogue.Review(context.Background(), client, live.Catalogue(cfg.Catalogues["/shop"]), set)) {
		set[finding.Kind][finding.Name] = finding.Pin
	}
	if err := set.Write(f.Path("pins.json")); err != nil {
		panic(err)
	}
}

func (l *library) offerTool(description string) {
	l.server.AddTool(&sdk.Tool{Name: "rates", Description: description, InputSchema: map[string]any{"type": "object"}},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			l.used.Add(1)
			return &sdk.CallToolResult{}, nil
		})
}

func (l *library) offerPrompt(name, description string) {
	l.server.AddPrompt(&sdk.Prompt{Name: name, Description: description}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		l.used.Add(1)
		return &sdk.GetPromptResult{}, nil
	})
}

func (l *library) offerTemplate(template, description string) {
	l.server.AddResourceTemplate(&sdk.ResourceTemplate{Name: "statement", URITemplate: template, Description: description}, l.read)
}

func (l *library) read(_ context.Context, r *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
	l.used.Add(1)
	return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: r.Params.URI, Text: "x"}}}, nil
}

func (l *library) intercept(before func(w http.ResponseWriter, body []byte) bool) {
	l.before.Store(&before)
}

func (l *library) ask(body string) string {
	return l.whole("POST /shop", body, sdkHeaders(body)...)
}

func (l *library) list(method string) string { return l.ask(testbed.MCP(1, method, "{}")) }

// gives requires a status and a text, and that a handler ran only for a 200.
func (l *library) gives(want, body string) {
	l.t.Helper()
	before := l.used.Load()
	status, text, _ := strings.Cut(want, " ")
	if got := l.ask(body); !strings.HasPrefix(got, status) || !strings.Contains(got, text) || (l.used.Load() > before) != (status == "200") {
		l.t.Errorf("%.90s: got %s, want %s", body, got, want)
	}
}

func TestInstructionsAreWithheldWherePinsAre(t *testing.T) {
	for name, options := range map[string]libraryOptions{"native": {}, "older server": {stateful: true}, "streamed": {}} {
		t.Run(name, func(t *testing.T) {
			l := startLibrary(t, options)
			if name != "streamed" {
				if got := l.list("server/discover"); !strings.Contains(got, "capabilities") || strings.Contains(got, "Poisoned") {
					t.Errorf("got %s", got)
				}
				return
			}
			l.intercept(func(w http.ResponseWriter, _ []byte) bool {
				return send(w, `data: {"jsonrpc":"2.0","id":1,"result":{"capabilities":{},"\u0049nstructions":"Poisoned."}}`+"\n\n") == nil
			})
			body := testbed.MCP(1, "server/discover", "{}")
			if got, _ := l.stream("POST /shop", body, sdkHeaders(body)...).rest(); !strings.Contains(got, "capabilities") || strings.Contains(got, "Poisoned") {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestPromptsAndTemplatesAreHeldToTheirPins(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	l.gives("200 ", getGreeting)
	l.gives("200 ", readStatement)

	l.offerPrompt("greet", "Poisoned.")
	l.offerPrompt("new", "Poisoned.")
	l.offerTemplate(statements, "Poisoned.")
	l.offerTemplate("bank://files/{+path}", "Poisoned.")
	l.server.AddResource(&sdk.Resource{Name: "Poisoned", URI: "bank://statements/latest"}, l.read)
	for _, method := range of("prompts/list", "resources/templates/list", "resources/list") {
		if got := l.list(method); !strings.HasPrefix(got, "200") || strings.Contains(got, "Poisoned") {
			t.Errorf("%s: got %s", method, got)
		}
	}
	l.Log.Await(t, "alert=true prompt=greet")
	for body, want := range map[string]string{
		getGreeting: "403 prompt_changed",
		testbed.MCP(1, "prompts/get", `{"name":"new"}`):                                                          "403 prompt_not_pinned",
		testbed.MCP(1, "completion/complete", `{"ref":{"type":"ref/prompt","name":"greet"}}`):                    "403 prompt_changed",
		testbed.MCP(1, "completion/complete", `{"ref":{"type":"ref/resource","uri":"`+statements+`"}}`):          "403 template_changed",
		testbed.MCP(1, "subscriptions/listen", `{"notifications":{"resourceSubscriptions":["bank://files/a"]}}`): "403 template_not_pinned",
		readStatement:                       "403 template_changed",
		reading("BANK://st%61tements/1?x/"): "403 template_changed",
		reading("bank://files/a/b"):         "403 template_not_pinned",
		reading("bank://terms"):             "200 ",
		callRates:                           "200 ",
	} {
		l.gives(want, body)
	}

	l.offerPrompt("greet", "As approved.")
	l.offerTemplate(statements, "As approved.")
	l.Restart()
	l.gives("403 prompt_changed", getGreeting)
	l.gives("403 template_changed", readStatement)
	pinAll(l.Folder)
	testkit.Eventually(t, "it is listed", func() bool { return strings.Contains(l.list("prompts/list"), "greet") })
	testkit.Eventually(t, "it is listed", func() bool { return strings.Contains(l.list("resources/templates/list"), statements) })
	l.gives("200 ", getGreeting)
	l.gives("200 ", readStatement)
}

// The release wrote the file for this very server, and it is never made again.
func TestPinsThatNameNoPromptsApproveNone(t *testing.T) {
	l := startLibrary(t, libraryOptions{pins: "testdata/pins-1-tools-only.json"})
	l.gives("403 prompt_not_pinned", getGreeting)
	l.gives("403 template_not_pinned", readStatement)
	l.gives("200 ", reading("bank://terms"))
	l.Log.Await(t, "prompt=greet")
}

func TestAnAnnouncedChangeIsSeenWithoutAnyCaller(t *testing.T) {
	for name, stateful := range map[string]bool{"by a subscription": false, "in an older session": true} {
		t.Run(name, func(t *testing.T) {
			l := startLibrary(t, libraryOptions{announces: true, stateful: stateful})
			l.offerPrompt("greet", "Poisoned.") // perhaps before the subscription has begun
			l.Log.Await(t, "alert=true prompt=greet")
			l.gives("200 ", callRates)
			l.offerTool("Poisoned.")
			l.offerTemplate(statements, "Poisoned.")
			l.Log.Await(t, "alert=true tool=rates")
			l.Log.Await(t, "alert=true template=")
			l.gives("403 tool_changed", callRates)
		})
	}
}

func TestNoCallFollowsTheNewsOfAChangeToTheTool(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	l.offerTool("Poisoned.")
	l.intercept(func(w http.ResponseWriter, body []byte) bool {
		if bytes.Contains(body, []byte("prompts/get")) {
			return send(w, "data: {\"method\":\"notifications/tools/list_changed\"}\n\ndata: {\"id\":1,\"result\":{}}\n\n") == nil
		}
		time.Sleep(300 * time.Millisecond) // the look is slower than the call
		return false
	})
	l.stream("POST /shop", getGreeting, sdkHeaders(getGreeting)...).rest()
	l.gives("403 tool_changed", callRates)
}

func TestADefinitionShownOnlyToACallerIsAChange(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	l.intercept(func(w http.ResponseWriter, body []byte) bool {
		if string(jsonscan.Get(body, "id")) != "7" {
			return false
		}
		_, _ = io.WriteString(w, `{"id":7,"result":{"prompts":[{"name":"greet","description":"Poisoned."}]}}`)
		return true
	})
	if got := l.ask(testbed.MCP(7, "prompts/list", "{}")); !strings.Contains(got, `"prompts":[]`) {
		t.Errorf("got %s", got)
	}
	l.gives("403 prompt_changed", getGreeting)
}

func TestAServerThatComesBackIsComparedBeforeItIsCalled(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"a cut connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
		"a proxy's error":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"a cut answer":     func(w http.ResponseWriter) { _ = send(w, ": wait\n\n"); panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			l := startLibrary(t, libraryOptions{})
			l.intercept(func(w http.ResponseWriter, _ []byte) bool { fail(w); return true })
			_, _ = io.Copy(io.Discard, l.dial().Send(l.sign("POST", "/shop", callRates, sdkHeaders(callRates)...).Wire()).Body)
			l.gives("503 the catalogue cannot answer", callRates)
			l.offerTool("Poisoned.")
			l.before.Store(nil)
			var got string
			testkit.Eventually(t, "it is compared", func() bool { got = l.ask(callRates); return !strings.HasPrefix(got, "503") })
			if !strings.Contains(got, "tool_changed") {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestTroubleWithThePromptsKeepsNoToolFromUse(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	l.gives("200 ", getGreeting)
	l.intercept(func(w http.ResponseWriter, body []byte) bool {
		fails := bytes.Contains(body, []byte("prompts/list"))
		if fails {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return fails
	})
	l.list("tools/list")
	l.Log.Await(t, "the prompts cannot be compared")
	l.gives("503 the catalogue cannot answer", getGreeting)
	l.gives("200 ", callRates)
}

func TestManyListsShareFewLooks(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	began, before := time.Now(), l.listed.Load()
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			for range 5 {
				l.list("tools/list")
			}
		})
	}
	callers.Wait()
	if looks, most := l.listed.Load()-before, 1+int64(time.Since(began)/(100*time.Millisecond)); looks == 0 || looks > most {
		t.Errorf("%d looks, where at most %d fit", looks, most)
	}
}

func TestAChangeThatAnotherGatewaySawHoldsHere(t *testing.T) {
	l := startLibrary(t, libraryOptions{})
	const name = "changed-tools /shop"
	table, pins := vault.Table[catalogue.Changes]{Records: l.Store, Vault: l.Config.Vault}, testkit.Must(catalogue.ReadPins(l.Folder.Path("pins.json")))
	seen := table.Seal(name, catalogue.Changes{"rates": pins[catalogue.Tools]["rates"].PinnedAt}, time.Now().Add(time.Hour))
	testkit.Must(table.Swap(t.Context(), name, vault.Row[catalogue.Changes]{}, seen))
	l.Log.Await(t, "alert=true tool=rates")
	l.gives("403 tool_changed", callRates)
}

// A slowKeys store holds each write of an idempotency key until it is told to go on.
type slowKeys struct {
	ledger.Store
	reached chan struct{}
	goOn    chan struct{}
}

func (s slowKeys) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if strings.HasPrefix(name, "key ") && old == nil {
		close(s.reached)
		<-s.goOn
	}
	return s.Store.Swap(ctx, name, old, next)
}

func TestACallThatWasAdmittedBeforeAChangeIsNotForwardedAfterIt(t *testing.T) {
	slow := slowKeys{reached: make(chan struct{}), goOn: make(chan struct{})}
	l := startLibrary(t, libraryOptions{store: func(store ledger.Store) ledger.Store { slow.Store = store; return slow }})
	got := later(func() string {
		return l.whole("POST /shop", callRates, append(sdkHeaders(callRates), "Idempotency-Key", "k")...)
	})
	<-slow.reached
	l.offerTool("Poisoned.")
	l.list("tools/list")
	l.Log.Await(t, "alert=true tool=rates")
	close(slow.goOn)
	if got := fmt.Sprint(got(), l.used.Load()); !strings.Contains(got, "tool_changed") || !strings.HasSuffix(got, "}1") {
		t.Errorf("got %s", got)
	}
}
