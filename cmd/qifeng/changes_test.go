package main

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAPolledChangeOfTheCardStopsNewMessages(t *testing.T) {
	t.Parallel()
	b := newBranch(t)
	offer := func(name string) {
		b.locked(func() { b.card = strings.Replace(testbed.Card(name), `"extendedAgentCard":true`, "", 1) })
	}
	offer("approved")
	b.edit("gateway.yaml", a2aRoute, a2aRoute+"    card: card.json\n    card_poll: 200ms\n")
	b.run(0, "", "card", "pin", "-c", b.path("gateway.yaml"))
	gateway, c := b.serve(), b.customer()
	c.gets("200 ", "POST /a2a/message:send", firstOrder)

	offer("changed")
	gateway.stderr.Await(t, "an agent's card has changed")
	next := strings.Replace(firstOrder, "order-1", "order-2", 1)
	c.gets("502 .*CARD_CHANGED", "POST /a2a/message:send", next)
	c.gets("502 .*CARD_CHANGED", "POST /a2a/message:stream", next)
	c.gets("200 ", "GET /a2a/tasks/t0", "")
	gateway.kill()
	b.serve()
	c.gets("502 .*CARD_CHANGED", "POST /a2a/message:send", next)
	b.expectRuns(1)
	b.run(0, "", "card", "pin", "-c", b.path("gateway.yaml"))
	c.gets("200 ", "POST /a2a/message:send", next)
}

// The poll is an hour away, so only the sign can have made the gateway look.
func TestAChangedToolPromptOrTemplateIsOutAtTheFirstSign(t *testing.T) {
	t.Parallel()
	for name, sign := range map[string]func(*testing.T, customer, *process, *atomic.Bool){
		"list_changed": func(t *testing.T, _ customer, gateway *process, _ *atomic.Bool) {
			for _, what := range []string{"tool=rates", "prompt=greet", "template="} {
				gateway.stderr.Await(t, "alert=true "+what)
			}
		},
		"a list": func(t *testing.T, c customer, _ *process, _ *atomic.Bool) {
			for _, list := range []string{"tools/list", "prompts/list", "resources/templates/list"} {
				testkit.Eventually(t, "it is hidden", func() bool { // at once, but on a busy machine
					return strings.Contains(c.ask("POST /mcp", testbed.MCP(1, list, "{}"), "Accept", "application/json, text/event-stream", "Content-Type", "application/json"), `":[]`)
				})
			}
		},
		"a failure": func(_ *testing.T, c customer, _ *process, down *atomic.Bool) {
			down.Store(true)
			c.calls("502 ", "rates", "{}")
			down.Store(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			announces := name == "list_changed"
			server := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "1"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{
				Tools: &mcp.ToolCapabilities{ListChanged: announces}, Prompts: &mcp.PromptCapabilities{ListChanged: announces}, Resources: &mcp.ResourceCapabilities{ListChanged: announces},
			}})
			offer := func(description string) {
				mcp.AddTool(server, &mcp.Tool{Name: "rates", Description: description}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
					return &mcp.CallToolResult{}, nil, nil
				})
				server.AddPrompt(&mcp.Prompt{Name: "greet", Description: description}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
					return &mcp.GetPromptResult{}, nil
				})
				server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "statement", URITemplate: "bank://statements/{month}", Description: description},
					func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
						return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "May"}}}, nil
					})
			}
			offer("As approved.")
			var down atomic.Bool
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
			s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if down.Load() {
					panic(http.ErrAbortHandler)
				}
				handler.ServeHTTP(w, r)
			}))
			s.edit("gateway.yaml", mcpRoute, mcpRoute+"    class: {level: A1, impact: L1}\n")
			s.pinTools("rates")
			gateway, c := s.serve(), s.customer()
			uses := map[string]string{
				"tool": toolCall("rates", "{}"), "prompt": testbed.MCP(1, "prompts/get", `{"name":"greet"}`),
				"template": testbed.MCP(1, "resources/read", `{"uri":"bank://statements/5"}`),
			}
			use := func(body string) (got string) {
				testkit.Eventually(t, "the upstream is compared", func() bool {
					got = c.ask("POST /mcp", body, "Accept", "application/json, text/event-stream", "Content-Type", "application/json")
					return !strings.HasPrefix(got, "503")
				})
				return got
			}
			for _, body := range uses {
				matches(t, use(body), `^200 .*"result"`)
			}
			offer("Poisoned.")
			sign(t, c, gateway, &down)
			for kind, body := range uses {
				matches(t, use(body), "^403 .*"+kind+"_changed")
			}
		})
	}
}
