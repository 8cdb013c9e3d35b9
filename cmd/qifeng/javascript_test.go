package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const javaScriptLibrary = "../../sdk/js/"

// partnerNode prefers the system's Node to the one installed for the linter, so that CI tests Node 20.
func partnerNode(t *testing.T) string {
	_, err := os.Stat(javaScriptLibrary + "node_modules")
	testkit.Need(t, "Node, with the packages in sdk/js,", err)
	dependOn(t, javaScriptLibrary+"src")
	dependOn(t, javaScriptLibrary+"test")
	if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)").Run() == nil {
		return "node"
	}
	return testkit.Must(filepath.Abs("../../.tools/node/bin/node"))
}

func runPartner(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), partnerNode(t), args...).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestJavaScriptLibraryPassesVectorsAndMutations(t *testing.T) {
	t.Setenv("PARTNER_NODE", partnerNode(t))
	check := launch(t, "vectors", "check", "--exec", `"$PARTNER_NODE" `+javaScriptLibrary+"test/check.js", "--side", "partner,artifact", "--mutations", "300", "--seed", "1")
	if err := check.Wait(); err != nil {
		t.Errorf("%v\n%s%s", err, &check.stdout, &check.stderr)
	}
}

func TestJavaScriptLibraryKeysAndOptions(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	runPartner(t, javaScriptLibrary+"test/setup.js")
}

// bankWithUnfinishedStreams adds two streams of one event: one that waits for ever, and one that breaks off.
func bankWithUnfinishedStreams() *http.ServeMux {
	bank := http.NewServeMux()
	bank.Handle("/", samplebank.Handler("http://inside.invalid"))
	unfinished := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: first\n\ndata: half")
		_ = http.NewResponseController(w).Flush()
		if r.URL.Path == "/http/endless" {
			<-r.Context().Done()
		}
	}
	bank.Handle("/mcp", withRegionalTool(samplebank.Handler("http://inside.invalid")))
	bank.HandleFunc("/http/endless", unfinished)
	bank.HandleFunc("/http/broken", unfinished)
	return bank
}

func TestJavaScriptLibraryWithOfficialClients(t *testing.T) {
	t.Run("plaintext", func(t *testing.T) {
		s := initialise(t, bankWithUnfinishedStreams())
		s.serve()
		runPartner(t, "--expose-gc", interop+"partner.js", s.dir, "http://"+s.gateway)
	})
	t.Run("encrypted, with a restart", func(t *testing.T) {
		bank := bankWithUnfinishedStreams()
		s := initialise(t, bank, "--encrypt")
		running := make(chan *process, 1)
		running <- s.serve()
		bank.HandleFunc("/restart", func(http.ResponseWriter, *http.Request) {
			(<-running).kill()
			running <- s.serve()
		})
		runPartner(t, "--expose-gc", interop+"partner.js", s.dir, "http://"+s.gateway, s.upstream+"/restart")

		printed := runPartner(t, javaScriptLibrary+"example.js", s.dir, "http://"+s.gateway+"/http/statement")
		if !strings.Contains(printed, "华东贸易") || !strings.HasSuffix(printed, "complete.\n") {
			t.Errorf("the example printed %q", printed)
		}
	})
}

// withRegionalTool has the bank's reconcile, and a tool whose argument must be mirrored in a header.
func withRegionalTool(bank http.Handler) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "sample-bank", Version: "1"}, nil)
	schema := json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)
	mcp.AddTool(server, &mcp.Tool{Name: "regional", InputSchema: schema}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in["region"]}}}, nil, nil
	})
	server.AddTool(&mcp.Tool{Name: "reconcile", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil) // only to be listed
	regional := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Name") != "reconcile" {
			regional.ServeHTTP(w, r)
		} else {
			bank.ServeHTTP(w, r)
		}
	})
}
