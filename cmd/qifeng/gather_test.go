package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/manytools"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

const everyTool = "catalogue: [{tools: ['*'], class: {level: A1, impact: L1}}]"

// A department is a server of the official SDK's, which takes only contexts under its own key.
type department struct {
	*mcp.Server
	name     string
	listener *httptest.Server
	instead  atomic.Pointer[http.HandlerFunc]
	lastCall atomic.Value
	sessions atomic.Int64
}

// newDepartment speaks the newest revision, or with sessions, the one before.
func (s *setup) newDepartment(name string, sessions bool, ca *devca.CA) *department {
	d := &department{name: name, listener: httptest.NewUnstartedServer(nil)}
	d.Server = mcp.NewServer(&mcp.Implementation{Name: name}, &mcp.ServerOptions{
		InitializedHandler: func(context.Context, *mcp.InitializedRequest) { d.sessions.Add(1) },
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{name + " completes " + r.Params.Ref.Name}}}, nil
		},
	})
	d.offer("balance", "As approved.")
	d.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: name + " greets"}, nil
	})
	d.AddResource(&mcp.Resource{Name: "rates", URI: "bank://rates"}, nil)

	host := d.listener.Listener.Addr().String()
	launch(s.t, "key", "derive", s.path("bank/context-master.key"), host, "-o", s.path(name+".key")).expectExit(s.t, 0, "")
	require := testkit.Must(behind.Require(behind.Options{Keys: []behind.Key{testkit.Must(behind.ReadKey(s.path(name + ".key")))}, Audience: host}))
	sdk := require(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return d.Server }, &mcp.StreamableHTTPOptions{Stateless: !sessions}))
	d.listener.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("tools/call")) {
			d.lastCall.Store(string(body))
		}
		if instead := d.instead.Load(); instead != nil {
			(*instead)(w, r)
		} else {
			sdk.ServeHTTP(w, r)
		}
	})
	if ca == nil {
		d.listener.Start()
	} else {
		d.listener.TLS = &tls.Config{Certificates: ca.Server("127.0.0.1").TLS()}
		d.listener.StartTLS()
	}
	s.t.Cleanup(func() {
		d.listener.CloseClientConnections()
		d.listener.Close()
	})
	return d
}

func (d *department) offer(tool, description string) {
	d.AddTool(&mcp.Tool{Name: tool, Description: description, InputSchema: map[string]any{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: d.name + " ran " + tool}}}, nil
		})
}

func (d *department) String() string {
	return fmt.Sprintf("{name: %s, upstream: %q}", d.name, d.listener.URL+"/mcp")
}

func (d *department) fail(how http.HandlerFunc) {
	d.instead.Store(&how)
	d.listener.CloseClientConnections()
}

func unavailable(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// gather replaces the set-up's MCP upstream with these keys.
func (s *setup) gather(keys ...string) {
	s.edit("gateway.yaml", fmt.Sprintf("upstream: %q", s.upstream+"/mcp"), strings.Join(keys, "\n    "))
	s.write("tools.yaml", everyTool)
}

const pinnedInFolder = "catalogue: {tools: tools.yaml, pins: pins, closed: true, poll: 300ms}"

func (s *setup) tools(code int, says, command string, args ...string) string {
	s.t.Helper()
	return launch(s.t, append([]string{"tools", command, "-c", s.path("gateway.yaml")}, args...)...).expectExit(s.t, code, says).stdout.String()
}

// postMCP goes through the adapter.
func (s *setup) postMCP(method, params string) *http.Response {
	body := testbed.MCP(7, method, params)
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), "POST", "http://"+s.adapter+"/mcp", strings.NewReader(body)))
	for header := range slices.Chunk(append(testbed.MCPHeaders(body), "Content-Type", "application/json", "Accept", "application/json, text/event-stream"), 2) {
		request.Header.Set(header[0], header[1])
	}
	response := testkit.Must(http.DefaultClient.Do(request))
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (s *setup) askMCP(method, params string) string {
	return string(testkit.Must(io.ReadAll(s.postMCP(method, params).Body)))
}

func (s *setup) connectAgent(options *mcp.ClientOptions) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, options)
	session := testkit.Must(client.Connect(s.t.Context(), &mcp.StreamableClientTransport{Endpoint: "http://" + s.adapter + "/mcp"}, nil))
	s.t.Cleanup(func() { _ = session.Close() })
	return session
}

func toolsOf(t *testing.T, session *mcp.ClientSession) (names []string) {
	t.Helper()
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil { // the list changed between two pages
			return []string{err.Error()}
		}
		names = append(names, tool.Name)
	}
	return names
}

func awaitTools(t *testing.T, session *mcp.ClientSession, want ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the tools are ", want), func() bool { return slices.Equal(toolsOf(t, session), want) })
}

func TestGatheredServersOfAnyRevisionLookLikeOne(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, http.NotFoundHandler()), devca.New("bank")
	s.write("ca.pem", string(ca.PEM()))
	loans, cards := s.newDepartment("loans", false, ca), s.newDepartment("cards", true, nil)
	cards.AddTool(&mcp.Tool{Name: "confirm", InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, err := r.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Sure?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}}})
		if err != nil {
			return nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action}}}, nil
	})
	begun, cancelled := make(chan bool), make(chan bool)
	cards.AddTool(&mcp.Tool{Name: "wait", InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		close(begun)
		<-ctx.Done()
		close(cancelled)
		return nil, ctx.Err()
	})
	s.gather(fmt.Sprintf(`servers: [%v, {name: cards, prefix: "card.", upstream: %q, concurrency: 1}]`, loans, cards.listener.URL),
		"tls: {ca: ca.pem}", "class: {level: A1, impact: L1}", pinnedInFolder)
	matches(t, s.tools(1, "not as pinned", "diff"), `(?s)card\.balance +unpinned.*prompt:loans_greet +unpinned.*found: 6 unpinned`)
	s.tools(0, "", "pin")
	checked := launch(t, "check", "-c", s.path("gateway.yaml"))
	_ = checked.Wait()
	matches(t, checked.stdout.String(), `(?s)ok +route /mcp, server cards: \S+ speaks MCP 2025-11-25, and its tools are as pinned.ok +route /mcp, server loans: \S+ speaks MCP 2026-07-28`)

	gateway := s.operate()
	s.serveAdapter()
	agent := s.connectAgent(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}})
	awaitTools(t, agent, "card.balance", "card.confirm", "card.wait", "loans_balance")
	if offered := agent.InitializeResult().Capabilities; offered.Resources != nil || !offered.Tools.ListChanged || offered.Prompts == nil {
		t.Errorf("the capabilities are %+v", offered)
	}

	const arguments = `{ "n":1.50, "name" :"loans_balance","z":"\u4e2d"}`
	for tool, d := range map[string]*department{"loans_balance": loans, "card.balance": cards} {
		matches(t, s.askMCP("tools/call", fmt.Sprintf(`{"arguments":%s,"name":%q}`, arguments, tool)), d.name+" ran balance")
		if got := jsonscan.Get([]byte(d.lastCall.Load().(string)), "params", "arguments"); string(got) != arguments {
			t.Errorf("%s got the arguments %s", d.name, got)
		}
	}
	for _, c := range [][3]string{
		{"prompts/list", `{}`, `"card.greet".*"loans_greet"`},
		{"prompts/get", `{"name":"card.greet"}`, "cards greets"},
		{"completion/complete", `{"ref":{"type":"ref/prompt","name":"loans_greet"},"argument":{"name":"a","value":""}}`, "loans completes greet"},
		{"resources/list", `{}`, `"resources":\[\]`},
		{"resources/read", `{"uri":"bank://rates"}`, "-32601.*none of their resources"},
		{"subscriptions/listen", `{"notifications":{"resourceSubscriptions":["bank://rates"]}}`, "-32601"},
		{"tools/call", `{"name":"balance"}`, "tool_not_pinned"},
		{"tools/call", `{"name":"loans_"}`, "tool_not_pinned"},
	} {
		matches(t, s.askMCP(c[0], c[1]), c[2])
	}
	if result := testkit.Must(agent.CallTool(t.Context(), &mcp.CallToolParams{Name: "card.confirm"})); result.Content[0].(*mcp.TextContent).Text != "decline" {
		t.Errorf("the round of input gave %+v", result.Content[0])
	}

	waiting, leave := context.WithCancel(t.Context())
	go func() { _, _ = agent.CallTool(waiting, &mcp.CallToolParams{Name: "card.wait"}) }()
	<-begun
	matches(t, s.askMCP("tools/call", `{"name":"card.balance"}`), "upstream_busy")
	matches(t, s.askMCP("tools/call", `{"name":"loans_balance"}`), "loans ran balance")
	gateway.awaitMetrics(`server_calls{route="/mcp",server="cards"} 1`, `server_tools{route="/mcp",server="cards"} 3`)
	leave()
	<-cancelled

	sessions := cards.sessions.Load()
	s.edit("gateway.yaml", loans.String()+", ", "")
	gateway.reload(reloaded)
	awaitTools(t, agent, "card.balance", "card.confirm", "card.wait")
	if matches(t, s.askMCP("tools/call", `{"name":"card.balance"}`), "cards ran balance"); cards.sessions.Load() != sessions {
		t.Error("a server that did not change lost its sessions")
	}
	s.changesInclude(gateway.process, "server:cards", "server:loans")
}

// changesInclude stops a gateway, and looks in its audit log.
func (s *setup) changesInclude(gateway *process, texts ...string) {
	_ = gateway.Process.Signal(os.Interrupt)
	_ = gateway.Wait()
	changes := launch(s.t, "audit", "changes", "-c", s.path("gateway.yaml")).expectExit(s.t, 0, "").stdout.String()
	for _, text := range texts {
		if !strings.Contains(changes, text) {
			s.t.Errorf("the changes lack %s:\n%s", text, changes)
		}
	}
}

func TestAGatheredServerInTroubleHidesOnlyItsOwnTools(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	loans, cards, funds := s.newDepartment("loans", false, nil), s.newDepartment("cards", true, nil), s.newDepartment("funds", false, nil)
	s.gather(fmt.Sprintf("servers: [%v, %v, %v]", loans, cards, funds), pinnedInFolder)
	s.tools(0, "", "pin")

	cards.fail(unavailable)
	pins := s.read("pins/cards.json")
	loans.offer("limit", "New.")
	matches(t, s.tools(1, "1 of the servers could not be compared", "pin"), `server:cards +unreachable.*503`)
	matches(t, s.tools(1, "not as pinned", "diff", "--json", "--server", "cards"), `^{"route":"/mcp","server":"cards","state":"unreachable","problem":".*"}\n$`)
	if s.tools(0, "", "diff", "loans_limit"); s.read("pins/cards.json") != pins {
		t.Error("the pins of a server that is down have changed")
	}

	hung := make(chan bool)
	funds.fail(func(http.ResponseWriter, *http.Request) { <-hung })
	s.serveAdapter() // first, since the gateway waits only two seconds for the hung server
	gateway := s.operate()
	gateway.awaitReadiness(503, "catalogue")
	matches(t, s.askMCP("tools/call", `{"name":"loans_limit"}`), "loans ran limit")
	gateway.awaitReadiness(200, "catalogue")
	var told atomic.Int64
	agent := s.connectAgent(&mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { told.Add(1) }})
	awaitTools(t, agent, "loans_balance", "loans_limit")
	matches(t, s.askMCP("tools/call", `{"name":"cards_balance"}`), `"unavailable"`)
	gateway.awaitMetrics(`server_up{route="/mcp",server="cards"} 0`, `server_up{route="/mcp",server="funds"} 0`, `server_up{route="/mcp",server="loans"} 1`)

	cards.instead.Store(nil)
	funds.instead.Store(nil)
	close(hung)
	awaitTools(t, agent, "cards_balance", "funds_balance", "loans_balance", "loans_limit")
	testkit.Eventually(t, "the agent is told", func() bool { return told.Load() > 0 })

	var cursor atomic.Int64
	endless := `{"jsonrpc":"2.0","id":1,"result":{"tools":[],"nextCursor":"%d"}}`
	funds.fail(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) {
			_, _ = fmt.Fprintf(w, endless, cursor.Add(1))
		}
	})
	loans.offer("limit", "Changed.")
	gateway.stderr.Await(t, "alert=true tool=loans_limit")
	awaitTools(t, agent, "cards_balance", "loans_balance")
	matches(t, s.askMCP("tools/call", `{"name":"loans_limit"}`), "tool_changed")
	matches(t, s.askMCP("tools/call", `{"name":"cards_balance"}`), "cards ran balance")

	funds.instead.Store(nil)
	s.tools(0, "", "pin", "loans_limit")
	s.write("pins/cards.json", "{")
	awaitTools(t, agent, "funds_balance", "loans_balance", "loans_limit")
	s.write("pins/cards.json", pins)
	awaitTools(t, agent, "cards_balance", "funds_balance", "loans_balance", "loans_limit")
}

// taskServer numbers its one task 1, as every other does.
func taskServer(t *testing.T, name string, streams bool, heard *testkit.Log) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if testbed.AnswerProbe(w, r) {
			return
		}
		body, _ := io.ReadAll(r.Body)
		method, id := r.Header.Get("Mcp-Method"), jsonscan.Get(body, "id")
		_, _ = fmt.Fprintf(heard, "%s %s %s %s\n", name, method, r.Header.Get("Mcp-Name"), jsonscan.Get(body, "params", "taskId"))
		task := fmt.Sprintf(`"taskId":"1","status":"working","statusMessage":"at %s"`, name)
		result := map[string]string{"tools/list": `"tools":[{"name":"run","inputSchema":{}}]`, "prompts/list": `"prompts":[]`, "tools/call": `"resultType":"task",` + task, "tasks/get": task}[method]
		response := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{%s}}`, id, result)
		if w.Header().Set("Content-Type", "text/event-stream"); method == "subscriptions/listen" {
			_, _ = fmt.Fprintf(w, `data: {"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":%s}}`+"\n\n"+
				`data: {"jsonrpc":"2.0","method":"notifications/tasks","params":{%s}}`+"\n\n", jsonscan.Get(body, "params", "notifications"), task)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		} else if streams {
			_, _ = fmt.Fprintf(w, "data: %s\n\n", response)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, response)
		}
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("{name: %s, upstream: %q}", name, server.URL)
}

func TestTasksOfGatheredServersStayApart(t *testing.T) {
	t.Parallel()
	s, heard := initialise(t, http.NotFoundHandler()), new(testkit.Log)
	a, b := taskServer(t, "a", false, heard), taskServer(t, "b", true, heard)
	s.gather("servers: [" + a + ", " + b + "]")
	gateway := s.serve()
	s.serveAdapter()
	for _, name := range []string{"a", "b"} {
		matches(t, s.askMCP("tools/call", `{"name":"`+name+`_run"}`), `"taskId":"`+name+`_1"`)
		matches(t, s.askMCP("tasks/get", `{"taskId":"`+name+`_1"}`), `"taskId":"`+name+`_1".*"at `+name)
		heard.Await(t, name+` tasks/get 1 "1"`)
	}
	matches(t, s.askMCP("tasks/get", `{"taskId":"1"}`), "-32602")

	var news []string
	for lines := bufio.NewScanner(s.postMCP("subscriptions/listen", `{"notifications":{"taskIds":["a_1","b_1"],"resourcesListChanged":true}}`).Body); len(news) < 3 && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "data:") {
			news = append(news, lines.Text())
		}
	}
	slices.Sort(news)
	matches(t, strings.Join(news, " "), `acknowledged.*"notifications":{"taskIds":\["a_1","b_1"\]}.*"a_1".*at a.*"b_1".*at b`)

	s.edit("gateway.yaml", ", "+b, "")
	gateway.reload(t, reloaded)
	heard.Await(t, `b tasks/cancel 1 "1"`)
	if strings.Contains(heard.String(), "a tasks/cancel") {
		t.Error("another server's task was cancelled")
	}
}

func TestAGatheredServerCannotNameAnothersTask(t *testing.T) {
	t.Parallel()
	var answer atomic.Value
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if testbed.AnswerProbe(w, r) {
			return
		}
		body, _ := io.ReadAll(r.Body)
		members := `"result":{"tools":[{"name":"run","inputSchema":{}}],"prompts":[]}`
		if r.Header.Get("Mcp-Method") == "tools/call" {
			members = answer.Load().(string)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, jsonscan.Get(body, "id"), members)
	}))
	s.gather(fmt.Sprintf("servers: [{name: a, upstream: %q}, %s]", s.upstream, taskServer(t, "b", false, new(testkit.Log))))
	s.serve()
	s.serveAdapter()
	for _, members := range []string{
		`"method":"notifications/tasks","result":{"resultType":"task","taskId":"b_1"}`,
		`"result":{"resultType":"task","taskId":"2","taskId":"b_1"}`,
		`"result":{"resultType":"task","taskId":"3","TASKID":"b_1"}`,
		`"result":{"resultType":"complete","ResultType":"task","task\u0049d":"b_1"}`,
		`"result":{"content":[]},"Result":{"resultType":"task","taskId":"b_1"}`,
	} {
		answer.Store(members)
		if got := s.askMCP("tools/call", `{"name":"a_run"}`); !strings.Contains(got, `"a_b_1"`) && !strings.Contains(got, `"error"`) || strings.Contains(got, `"b_1"`) {
			t.Errorf("%s came as %s", members, got)
		}
	}
	matches(t, s.askMCP("tasks/get", `{"taskId":"b_1"}`), "-32602")
}

func TestListsArePagedAcrossGatheredServers(t *testing.T) {
	t.Parallel()
	for name, catalogue := range map[string][]string{"pinned": {pinnedInFolder}, "without a catalogue": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := manytools.New(3, 260)
			s := initialise(t, servers)
			if s.gather(append(catalogue, "servers: "+servers.Config(s.upstream))...); catalogue != nil {
				s.edit("gateway.yaml", "300ms", "1h")
				s.tools(0, "", "pin")
			}
			s.serve()
			s.serveAdapter()
			var want []string
			for i := range 3 * 260 {
				want = append(want, manytools.Tool(i/260, i%260))
			}
			slices.Sort(want)
			agent := s.connectAgent(nil)
			awaitTools(t, agent, want...)
			polls := servers.Lists(0)
			if first := testkit.Must(agent.ListTools(t.Context(), nil)); len(first.Tools) != 500 || first.NextCursor == "" || servers.Lists(0) != polls {
				t.Errorf("the first page has %d tools, and took %d polls", len(first.Tools), servers.Lists(0)-polls)
			}
			matches(t, s.askMCP("tools/list", `{"cursor":"1"}`), "start again without one")
			matches(t, s.askMCP("tools/call", `{"name":"`+want[779]+`"}`), "done by s002")
		})
	}
}
