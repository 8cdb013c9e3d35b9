package pipeline_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// novel decodes as plain HTTP does, and has no binding.
type novel struct{ call.Plain }

func TestAProtocolWithoutABindingIsRefused(t *testing.T) {
	g := start(t, echo, testbed.Options{Config: func(c *config.Gateway) {
		c.Routes[2].Protocol = novel{c.Routes[2].Protocol.(call.Plain)}
	}})
	if head, body := g.call("POST", "/http/a", "{}"); head.Status != 501 || g.Forwarded.Load() != 0 {
		t.Errorf("%d %s, with %d forwarded", head.Status, body, g.Forwarded.Load())
	}
}

func TestAnOlderUpstreamIsAuditedAndGuardedAlike(t *testing.T) {
	server := sdk.NewServer(&sdk.Implementation{Name: "bank"}, nil)
	server.AddTool(&sdk.Tool{Name: "card", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "6222021234567894"}}}, nil
	})
	var audited []audit.Call
	for _, stateless := range []bool{true, false} { // with sessions, the SDK serves only older revisions
		handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless, JSONResponse: true})
		g := start(t, handler.ServeHTTP, testbed.Options{Probed: true, Files: func(f testbed.Folder) {
			f.Edit(devsetup.GatewayFile, "    kind: mcp\n", "    kind: mcp\n    response_headers: [mcp-session-id]\n    guard: {rules: [{detect: [card], action: mask}]}\n")
		}})
		head, body := g.call("POST", "/mcp", calling("card", "{}"), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		if !strings.Contains(body, "622*********7894") || !strings.Contains(body, `"resultType":"complete"`) || head.Headers["mcp-session-id"] != "" {
			t.Errorf("got %v %s", head.Headers, body)
		}
		record := g.Audited(t, audit.Query{Tool: "card"}, 1)[0].Call
		record.Request, record.Key = "", ""
		audited = append(audited, record)
		g.Stop()
	}
	equal(t, audited[1], audited[0])
}
