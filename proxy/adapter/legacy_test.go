package adapter_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/callers"
	"github.com/qifeng-gateway/qifeng/internal/testbed"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

// addEcho adds a tool that mirrors its argument in a header.
func addEcho(server *mcp.Server, name, header string) {
	schema := map[string]any{"type": "object", "properties": map[string]any{"city": map[string]any{"type": "string", "x-mcp-header": header}}}
	server.AddTool(&mcp.Tool{Name: name, InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
	})
}

func TestOlderGoClientsAreTranslated(t *testing.T) {
	for version, whole := range map[string]bool{"2025-06-18": true, "2025-11-25": false} {
		t.Run(version, func(t *testing.T) {
			ctx := t.Context()
			server := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "7"}, &mcp.ServerOptions{PageSize: 1, Instructions: "Be brief."})
			addEcho(server, "first", "City")
			addEcho(server, "second", "City")
			server.AddResource(&mcp.Resource{URI: "bank://rates/华东"}, func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: r.Params.URI, Text: "7.1"}}}, nil
			})
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: whole})
			p := start(t, handler.ServeHTTP, testbed.Options{Encrypt: true})
			transport := &mcp.StreamableClientTransport{Endpoint: "https://bank.invalid/mcp", HTTPClient: &http.Client{Transport: p}}
			session := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "old"}, nil).Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))
			defer func() { _ = session.Close() }()

			got := session.InitializeResult()
			if got.ProtocolVersion != version || got.ServerInfo.Version != "7" || got.Instructions != "Be brief." || got.Capabilities.Tools.ListChanged || got.Capabilities.Prompts != nil {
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
				before := p.gateway.Forwarded.Load()
				result := testkit.Must(session.CallTool(ctx, &mcp.CallToolParams{Name: "second", Arguments: map[string]string{"city": " 上海"}}))
				if text, took := result.Content[0].(*mcp.TextContent).Text, p.gateway.Forwarded.Load()-before; text != `{"city":" 上海"}` || took != requests {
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
		{call, `{"structuredContent":[1],"content":[]}`, `"result":{"content":[]}`},
		{call, `{"resultType":"input_required","requestState":"s"}`, `needs_input`},
		{list, `{"tools":[{"name":"a","outputSchema":{"type":"array"}},{"outputSchema":{"type":"object"}}]}`, `[{"name":"a"},{"outputSchema":{"type":"object"}}]`},
		{`"id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05"}`, `{}`, `"protocolVersion":"2025-11-25"`},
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
	testkit.Must(io.ReadFull(response.Body, make([]byte, len("data: "+progress+"\n\n"))))

	if got := p.older(cancel, "Mcp-Session-Id", "mine"); got != "202 " {
		t.Errorf("got %s", got)
	}
	<-visit.Context().Done()
	if rest, err := io.ReadAll(response.Body); len(rest) > 0 || err != nil {
		t.Errorf("then came %q, %v", rest, err)
	}
}
