package main

import (
	"context"
	"net/http"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// With SCREENSHOTS set to a folder, this leaves pictures of the page there.
func TestStatusPageInChromium(t *testing.T) {
	t.Parallel()
	browser, err := exec.LookPath("chromium")
	testkit.Need(t, "Chromium", err)
	tools := mcp.NewServer(&mcp.Implementation{Name: "bank", Version: "1"}, nil)
	offer := func(description string) {
		mcp.AddTool(tools, &mcp.Tool{Name: "balance", Description: description}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{}, nil, nil
		})
	}
	offer("As approved.")
	bank := http.NewServeMux()
	bank.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	bank.Handle("/http/", newTicker())
	bank.HandleFunc("/down", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s := initialise(t, bank)
	s.edit("gateway.yaml", "routes:\n", "routes:\n  - {path: /down, kind: http, methods: [GET], upstream: '"+s.upstream+"/down?key=hunter2'}\n")
	lost := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem"), lost)
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, poll: 500ms}")
	s.edit("gateway.yaml", "- public_key: partner/sign.pub.pem", "- {public_key: partner/sign.pub.pem, not_after: "+time.Now().AddDate(0, 0, 12).Format(time.DateOnly)+"}")
	s.write("tools.yaml", "catalogue: [{tools: [balance], class: {level: A2, impact: L1}}]")
	launch(t, "tools", "pin", "-c", s.path("gateway.yaml")).expectExit(t, 0, "")
	o := s.operate()
	s.serveAdapter()
	o.awaitReadiness(200, "")

	// The script calls this once it has seen the healthy page.
	bank.HandleFunc("/trouble", func(http.ResponseWriter, *http.Request) {
		offer("Changed.")
		lost.kill()
		s.revoke(0, "", "--subject", "<img src=x>", "--reason", "phished")
		s.edit("gateway.yaml", "dev: true", "dev: true\n<img src=x>: 1")
		o.reload("the config was not reloaded")
	})
	node(t, "status.js", browser, o.url, o.token, "http://"+s.adapter, s.upstream+"/trouble", strconv.Itoa(o.Process.Pid))
}
