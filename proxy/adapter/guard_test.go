package adapter_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestOfficialMCPClientGetsAGuardedResult(t *testing.T) {
	type report struct {
		Income string `json:"income"`
		Mobile string `json:"mobile"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "bank"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "report"}, func(ctx context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, report, error) {
		progress := &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1, Message: "earns 90000"}
		return nil, report{"90000", "13812345678"}, r.Session.NotifyProgress(ctx, progress)
	})
	upstream := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	p := start(t, upstream.ServeHTTP, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: mcp\n", "kind: mcp\n    guard: {progress_only: true, rules: [{detect: [mobile], paths: [income], action: mask}]}\n")
	}})
	progress := make(chan *mcp.ProgressNotificationParams, 1)
	session := connect(t, p.url, nil, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { progress <- r.Params },
	})
	asJSON := func(value any) string { return string(testkit.Must(json.Marshal(value))) }
	if tools := asJSON(testkit.Must(session.ListTools(t.Context(), nil))); !strings.Contains(tools, `"income":{"type":"string"}`) {
		t.Errorf("the schema was changed: %s", tools)
	}
	params := &mcp.CallToolParams{Name: "report"}
	params.SetProgressToken(1)
	result := testkit.Must(session.CallTool(t.Context(), params))
	const want = `{"income":"****","mobile":"138****5678"}`
	if text := result.Content[0].(*mcp.TextContent).Text; text != want || asJSON(result.StructuredContent) != want {
		t.Errorf("got %s", asJSON(result))
	}
	if got := <-progress; got.Progress != 1 || got.Message != "" {
		t.Errorf("got %+v", got)
	}
}
