package main

import (
	"maps"
	"net/http"
	"slices"

	"github.com/goccy/go-yaml"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// These are the walks through the pages that change one part of a development set-up.

// amendFromPage adds the page's excerpt of a config to the set-up's file of that name.
func (r *reader) amendFromPage(name string) {
	var file, excerpt any
	succeed(r.t, yaml.Unmarshal([]byte(r.read(name)), &file))
	succeed(r.t, yaml.Unmarshal([]byte(r.yaml(name)), &excerpt))
	r.write(name, string(testkit.Must(yaml.Marshal(amended(file, excerpt)))))
}

// amended merges mappings by key, and lists by a route's path or else by position.
func amended(base, excerpt any) any {
	switch excerpt := excerpt.(type) {
	case map[string]any:
		if base, alike := base.(map[string]any); alike {
			merged := maps.Clone(base)
			for key, value := range excerpt {
				merged[key] = amended(base[key], value)
			}
			return merged
		}
	case []any:
		if base, alike := base.([]any); alike && len(base) >= len(excerpt) {
			merged := slices.Clone(base)
			for i, value := range excerpt {
				if route := slices.IndexFunc(base, func(entry any) bool { return samePath(entry, value) }); route >= 0 {
					i = route
				}
				merged[i] = amended(base[i], value)
			}
			return merged
		}
	}
	return excerpt
}

func samePath(a, b any) bool {
	first, _ := a.(map[string]any)
	second, _ := b.(map[string]any)
	return first["path"] != nil && first["path"] == second["path"]
}

func walkMutualTLS(r *reader) {
	r.atTheBank()
	r.supplyCertificates()
	r.swap("CN=agent,O=Acme,C=CN", "CN=partner")
	r.swap("127.0.0.1:8443", r.gateway)
	r.amendFromPage("gateway.yaml")
	r.amendFromPage("adapter.yaml")
	r.start("serve")
	r.enter("call", "USD/CNY")
}

func walkRateLimit(r *reader) {
	r.atTheBank()
	r.amendFromPage("gateway.yaml")
	r.start("serve")
	r.enter("call", "USD/CNY")
	r.enterFor(1, "call", `(?i)429.*Retry-After: \d+`)
}

func walkTaskHistory(r *reader) {
	r.atTheBank()
	r.start("serve")
	r.enter("message:stream", "SUBMITTED.*COMPLETED")
	r.swap("TASK", r.enter("ledger list", `/a2a/ +(\S+) +demo-partner +finished`))
	r.enter("ledger show", "SUBMITTED.*COMPLETED")
}

func walkMCPRoute(r *reader) {
	r.atTheBank()
	r.swap("http://127.0.0.1:9000", r.upstream)
	r.amendFromPage("gateway.yaml")
	r.start("serve")
	r.enter("tools/list", `"tools".*reconcile`)
	r.enter("tools/call", "6222-01 balances")
}

func walkGathering(r *reader) {
	r.atTheBank()
	r.swap("http://127.0.0.1:9000", r.upstream)
	r.edit("gateway.yaml", `upstream: "`+r.upstream+`/mcp"`, "")
	r.amendFromPage("gateway.yaml")
	r.write("tools.yaml", r.yaml("tools.yaml"))
	r.enter("tools pin", "pinned 2")
	r.start("serve")
	r.enter("tools/list", "books_reconcile.*loans_credit_report")
	r.enter("tools/call", "6222-01 balances")
}

// walkOlderMCP uses the Go SDK's server with sessions, which speaks 2025-11-25.
func walkOlderMCP(r *reader) {
	r.need("curl")
	server := mcp.NewServer(&mcp.Implementation{Name: "older", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "rates", InputSchema: map[string]any{"type": "object"}}, nil)
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	r.setup = initialise(r.t, mux)
	r.swap("127.0.0.1:8444", r.adapter)
	r.enter("check", "speaks MCP 2025-11-25")
	r.start("serve")
	r.start("adapter")
	r.enter("curl", `"result".*"name":"rates"`)
}
