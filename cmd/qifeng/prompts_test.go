package main

import (
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestPromptsAndTemplatesArePinnedWhereTheyAreServed(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "1"}, nil)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, nil)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "statement", URITemplate: "bank://{month}"}, nil)
	s := initialise(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	tools := func(code int, says, command string, args ...string) string {
		t.Helper()
		return launch(t, append([]string{"tools", command, "-c", s.path("gateway.yaml")}, args...)...).expectExit(t, code, says).stdout.String()
	}
	s.write("tools.yaml", "catalogue: []")
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}")
	matches(t, tools(0, "", "diff"), "found: no tools")

	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    class: {level: A1, impact: L1}")
	matches(t, tools(1, "not as pinned", "diff"), `(?s)prompt:greet +unpinned.*template:bank://{month} +unpinned`)
	tools(0, "", "pin", "prompt:greet")
	matches(t, tools(1, "not as pinned", "diff", "--json"), `^{"route":"/mcp","prompt":"greet","state":"same".*\n{"route":"/mcp","template":"bank://{month}","state":"unpinned"`)
	tools(0, "", "pin")

	server.AddPrompt(&mcp.Prompt{Name: "greet", Description: "Poisoned."}, nil)
	server.RemoveResourceTemplates("bank://{month}")
	matches(t, tools(1, "not as pinned", "diff", "--full"), `(?s)prompt:greet +changed +\w+ +description.*missing.*\+ .*Poisoned`)
	tools(1, "nothing was pinned", "pin", "--expect", "00")
	tools(0, "", "pin")
	matches(t, tools(0, "", "diff"), "found: 1 same")
}
