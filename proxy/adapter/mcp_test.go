package adapter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// addEcho adds a tool that mirrors its argument in a header.
func addEcho(server *mcp.Server, name, header string) {
	schema := map[string]any{"type": "object", "properties": map[string]any{"city": map[string]any{"type": "string", "x-mcp-header": header}}}
	server.AddTool(&mcp.Tool{Name: name, InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
	})
}

func TestOlderGoClientsAreTranslated(t *testing.T) {
	for version, whole := range map[string]bool{"2024-11-05": true, "2025-03-26": false, "2025-06-18": true, "2025-11-25": false} {
		t.Run(version, func(t *testing.T) {
			ctx := t.Context()
			server := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "7"}, &mcp.ServerOptions{PageSize: 1, Instructions: "Be brief."})
			addEcho(server, "first", "City")
			addEcho(server, "second", "City")
			server.AddResource(&mcp.Resource{URI: "bank://rates/华东"}, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: "7.1"}}}, nil
			})
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: whole})
			var calls atomic.Int64
			p := start(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.Header.Get("Mcp-Method"), "tools/") {
					calls.Add(1)
				}
				handler.ServeHTTP(w, r)
			}, testbed.Options{Encrypt: true, Probed: true})
			transport := &mcp.StreamableClientTransport{Endpoint: "https://bank.invalid/mcp", HTTPClient: &http.Client{Transport: p}}
			session := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "old"}, nil).Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))
			defer func() { _ = session.Close() }()

			got := session.InitializeResult()
			if got.ProtocolVersion != version || got.ServerInfo.Version != "7" || got.Instructions != "Be brief." || !got.Capabilities.Tools.ListChanged || got.Capabilities.Prompts != nil {
				t.Errorf("got %+v", got)
			}
			if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "none"}); err == nil || session.Ping(ctx, nil) != nil {
				t.Errorf("an unknown tool gave %v, or ended the session", err)
			}
			if text := testkit.Must(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "bank://rates/华东"})).Contents[0].Text; text != "7.1" {
				t.Errorf("got %q", text)
			}
			callSecond := func(requests int64) {
				t.Helper()
				before := calls.Load()
				result := testkit.Must(session.CallTool(ctx, &mcp.CallToolParams{Name: "second", Arguments: map[string]string{"city": " 上海"}}))
				if text, took := result.Content[0].(*mcp.TextContent).Text, calls.Load()-before; text != `{"city":" 上海"}` || took != requests {
					t.Errorf("got %s in %d requests", text, took)
				}
			}
			callSecond(4) // refused, two pages, served
			callSecond(1)
			addEcho(server, "second", "Town")
			callSecond(4)
		})
	}
}

func (p *partner) older(message string, headers ...string) string {
	response, body, err := p.fetch("POST", "/mcp", `{"jsonrpc":"2.0",`+message+`}`, append(headers, "Mcp-Protocol-Version", "2025-06-18")...)
	return fmt.Sprint(response.StatusCode, " ", testkit.Must(body, err))
}

func TestResultsFitOlderClients(t *testing.T) {
	var result atomic.Value
	p := start(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"id":1,"result":%s}`, result.Load())
	}, testbed.Options{})
	const call, list = `"id":1,"method":"tools/call","params":{"name":"x"}`, `"id":1,"method":"tools/list"`
	for _, c := range [][3]string{
		{call, `{"resultType":"complete","structuredContent":{"n":12345678901234567890.10}}`, `"result":{"structuredContent":{"n":12345678901234567890.10}}`},
		{call, `{"resultType":"input_required","inputRequests":{"a":{"method":"elicitation/create"}}}`, `needs_input`},
		{call, `{"resultType":"input_required","requestState":"s"}`, `too_many_rounds`},
		{call, `{"structuredContent":[1],"content":[ ]}`, `"result":{"content":[{"type":"text","text":"[1]"}]}`},
		{list, `{"tools":[{"name":"a","outputSchema":{"type":"array"}},{"outputSchema":{"type":"object"}}]}`, `[{"name":"a"},{"outputSchema":{"type":"object"}}]`},
		{`"id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05"}`, `{}`, `"protocolVersion":"2024-11-05"`},
		{`"id":1,"method":"initialize","params":{"protocolVersion":"2023-01-01"}`, `{}`, `"protocolVersion":"2025-11-25"`},
		{`"id":1,"method":"resources/subscribe"`, `{}`, `-32601`},
		{`"id":1,"method":"subscriptions/listen"`, `{}`, `-32601`},
	} {
		result.Store(c[1])
		if got := p.older(c[0]); !strings.HasPrefix(got, "200") || !strings.Contains(got, c[2]) {
			t.Errorf("%s: got %s", c, got)
		}
	}
}

func TestOlderClientsAreHeldToTheirOperations(t *testing.T) {
	p := start(t, answering("application/json", `{"id":1,"result":{}}`), testbed.Options{})
	p.serveOnly(t, caller("clerk", "/mcp tools/call reconcile"))
	for _, c := range [][3]string{
		{"stranger", `{"name":"reconcile"}`, "401"},
		{"clerk", `{"name":"pay"}`, "operation_not_listed"},
		{"clerk", `{"name":"reconcile","NAME":"pay"}`, "spelt another way"},
		{"clerk", `{"name":"reconcile"}`, `"result"`},
	} {
		got := p.older(`"id":1,"method":"tools/call","params":`+c[1], callers.Header, c[0]+"-token", "Mcp-Name", "reconcile")
		if !strings.Contains(got, c[2]) {
			t.Errorf("%s: got %s", c, got)
		}
	}
	if n := p.gateway.Forwarded.Load(); n != 1 {
		t.Errorf("%d calls were forwarded", n)
	}
}

func TestAnOlderClientCancelsOnlyItsOwnCall(t *testing.T) {
	puppet := make(testbed.Puppet)
	p := start(t, puppet.ServeHTTP, testbed.Options{})
	request := testkit.Must(http.NewRequest("POST", p.url+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"x"}}`)))
	request.Header = http.Header{"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {"mine"}}
	answered := make(chan *http.Response)
	go func() { answered <- testkit.Must(http.DefaultTransport.RoundTrip(request)) }()
	visit := puppet.Expect(t, "POST /mcp")

	const cancel, progress = `"method":"notifications/cancelled","params":{"requestId":1}`, `{"method":"notifications/progress"}`
	p.older(cancel, "Mcp-Session-Id", "another's")
	visit.Send(progress)
	response := <-answered
	defer func() { _ = response.Body.Close() }()
	testkit.Must(io.ReadFull(response.Body, make([]byte, len("event: message\ndata: "+progress+"\n\n"))))

	if got := p.older(cancel, "Mcp-Session-Id", "mine"); got != "202 " {
		t.Errorf("got %s", got)
	}
	<-visit.Context().Done()
	if rest, err := io.ReadAll(response.Body); len(rest) > 0 || err != nil {
		t.Errorf("then came %q, %v", rest, err)
	}
}

func TestABatchIsCheckedMessageByMessage(t *testing.T) {
	p := start(t, answering("text/event-stream", "data: {\"id\":1,\"result\":{}}\n\n"), testbed.Options{})
	p.serveOnly(t, caller("clerk", "/mcp tools/call reconcile"))
	const call, note = `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`, `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	batch := "[" + fmt.Sprintf(call, 1, "reconcile") + "," + note + "," + fmt.Sprintf(call, 2, "pay") + ",[" + fmt.Sprintf(call, 1, "reconcile") + "]]"
	_, got, _ := p.fetch("POST", "/mcp", batch, callers.Header, "clerk-token")
	events := strings.Split(got, "event: message\ndata: ")
	if len(events) != 4 || events[1] != "{\"id\":1,\"result\":{}}\n\n" || !strings.Contains(events[2], "operation_not_listed") || !strings.Contains(events[3], "-32600") {
		t.Errorf("got %s", got)
	}
	if response, _, _ := p.fetch("POST", "/mcp", "["+note+"]", callers.Header, "clerk-token"); response.StatusCode != 202 {
		t.Errorf("notifications got %d", response.StatusCode)
	}
	if response, _, _ := p.fetch("POST", "/mcp", batch, callers.Header, "clerk-token", "Mcp-Protocol-Version", "2025-06-18"); response.StatusCode != 400 {
		t.Errorf("a revision without batches got %d", response.StatusCode)
	}
	if n := p.gateway.Forwarded.Load(); n != 1 {
		t.Errorf("%d calls were forwarded", n)
	}
}

func TestAnOlderClientAnswersQuestionsAndHearsNews(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	server.AddTool(&mcp.Tool{Name: "ask", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := r.Params.InputResponses["sure"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer.Action + " in " + r.Params.RequestState}}}, nil
		}
		return &mcp.CallToolResult{RequestState: "round 1", InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{Message: "Sure?"}}}, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	p := start(t, handler.ServeHTTP, testbed.Options{Probed: true})
	changed := make(chan struct{}, 10)
	client := mcp.NewClient(&mcp.Implementation{Name: "old"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	})
	session := testkit.Must(client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: p.url + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-06-18"}))
	defer func() { _ = session.Close() }()
	if got := testkit.Must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "ask"})).Content[0].(*mcp.TextContent).Text; got != "decline in round 1" {
		t.Errorf("got %q", got)
	}
	addEcho(server, "new", "City")
	testkit.Eventually(t, "the client hears of the new tool", func() bool { return len(changed) > 0 })
}

func TestRoundsLaidOutWithCRLFReachAnOlderClientWhole(t *testing.T) {
	var rounds atomic.Int64
	p := start(t, func(w http.ResponseWriter, _ *http.Request) {
		result := `{"resultType":"input_required","requestState":"s"}`
		if rounds.Add(1) > 1 {
			result = "{\"content\":[\r\n]}"
		}
		_, _ = fmt.Fprintf(w, "{\r\"id\":1,\r\"result\":%s}", result)
	}, testbed.Options{})
	if got := p.older(`"id":1,"method":"tools/call","params":{"name":"x"}`); got != "200 event: message\ndata: {\"id\":1,\"result\":{\"content\":[\ndata: ]}}\n\n" {
		t.Errorf("got %q", got)
	}
}

func TestACallersSessionsCrowdOutOnlyItsOwn(t *testing.T) {
	p := start(t, answering("application/json", `{}`), testbed.Options{})
	served := callers.List{caller("clerk"), caller("busy")}.Identify(p)
	status := func(name, session string) int {
		request, response := httptest.NewRequest("DELETE", p.url+"/mcp", nil), httptest.NewRecorder()
		request.Header = http.Header{callers.Header: {name + "-token"}, "Mcp-Session-Id": {session}}
		served.ServeHTTP(response, request)
		return response.Code
	}
	status("clerk", "ended")
	for i := range 16384 {
		status("busy", fmt.Sprint(i))
	}
	if got := status("clerk", "ended"); got != 404 {
		t.Errorf("the clerk's session was forgotten: got %d", got)
	}
	if got := status("busy", strings.Repeat("a", 1000)); got != 400 {
		t.Errorf("an ID that would be costly to keep got %d", got)
	}
}
