package main

import (
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// startConformanceServer runs the Go SDK's server with the suite's fixtures, and returns its URL.
func startConformanceServer(t *testing.T, flags ...string) string {
	program, address := filepath.Join(t.TempDir(), "server"), testkit.FreeAddress()
	if output, err := exec.Command("go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	startServer(t, exec.Command(program, append(flags, "-http", address)...), address)
	return "http://" + address
}

// inFrontOf runs what init writes for an upstream, and returns the adapter's URL too.
func inFrontOf(t *testing.T, upstream string) (*setup, string) {
	s := initialise(t, nil, "--upstream", upstream)
	s.serve()
	s.serveAdapter()
	return s, "http://" + s.adapter
}

// conformance runs the official suite, and returns "ID STATUS" for the checks of each scenario, and the failures.
// It leaves out those of the Tasks extension, which that server lacks.
func conformance(t *testing.T, url, revision string) (scenarios map[string][]string, failures map[string]string) {
	results, scenarios, failures := t.TempDir(), map[string][]string{}, map[string]string{}
	output, _ := nodeCommand(t, "node_modules/@modelcontextprotocol/conformance/dist/index.js",
		"server", "--url", url+"/mcp", "--requirements", revision, "-o", results).CombinedOutput()
	for _, folder := range testkit.Must(os.ReadDir(results)) {
		name := regexp.MustCompile(`^server-(.*)-\d{4}-\d\d-\d\dT`).FindStringSubmatch(folder.Name())[1]
		if strings.HasPrefix(name, "tasks-") {
			continue
		}
		var checks []struct{ ID, Status, ErrorMessage string }
		if err := json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join(results, folder.Name(), "checks.json"))), &checks); err != nil {
			t.Fatal(err)
		}
		for _, check := range checks {
			if scenarios[name] = append(scenarios[name], check.ID+" "+check.Status); check.Status == "FAILURE" {
				failures[name] = check.ID + ": " + check.ErrorMessage
			}
		}
	}
	if len(scenarios) == 0 {
		t.Fatalf("no scenario ran:\n%s", output)
	}
	return scenarios, failures
}

func TestOfficialMCPSuiteAndJavaScriptClients(t *testing.T) {
	server := startConformanceServer(t)
	_, adapter := inFrontOf(t, server)

	t.Run("conformance", func(t *testing.T) {
		direct, _ := conformance(t, server, "2026-07-28")
		through, failures := conformance(t, adapter, "2026-07-28")
		if len(failures) > 0 {
			t.Errorf("these failed: %q", failures)
		}
		for _, unscored := range []string{"http-header-validation", "http-custom-header-server-validation", "json-schema-2020-12"} {
			if !slices.ContainsFunc(through[unscored], func(check string) bool { return strings.HasSuffix(check, "SUCCESS") }) {
				t.Errorf("%s gave %q", unscored, through[unscored])
			}
		}
		if len(direct) != 37+3 || len(through) != len(direct) {
			t.Errorf("%d scenarios ran, and directly %d", len(through), len(direct))
		}
		// That scenario lists tools, and looks at streams only if it gets any. A filtered list comes whole.
		direct["server-sse-multiple-streams"] = []string{"server-accepts-multiple-post-streams SUCCESS", "server-sse-streams-functional INFO"}
		for name, want := range direct { // so nothing is skipped or warned of either
			if !slices.Equal(through[name], want) {
				t.Errorf("%s gave\n%q, and directly\n%q", name, through[name], want)
			}
		}
	})
	t.Run("clients", func(t *testing.T) { node(t, "mcp.js", adapter+"/mcp") })
}

func TestOfficialMCPSuiteOnAnOlderServer(t *testing.T) {
	server := startConformanceServer(t, "-stateless=false")
	s, adapter := inFrontOf(t, server)
	s.expectCheck("speaks MCP 2025-11-25")
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		_, failDirectly := conformance(t, server, revision)
		ran, failures := conformance(t, adapter, revision)
		t.Logf("%s: of %d scenarios, %d fail, and directly %d", revision, len(ran), len(failures), len(failDirectly))
		for name, failure := range failures {
			if failDirectly[name] == "" {
				t.Errorf("%s, %s passes directly, and gave %s", revision, name, failure)
			}
		}
	}
}

func (s *setup) expectCheck(says string) {
	s.t.Helper()
	if check := launch(s.t, "check", "-c", s.path("gateway.yaml")).expectExit(s.t, 0, ""); !strings.Contains(check.stdout.String(), says) {
		s.t.Errorf("check does not say %q:\n%s", says, &check.stdout)
	}
}

func TestMCPReferenceServer(t *testing.T) {
	address := testkit.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	server := nodeCommand(t, "--import", "./loopback.js", "node_modules/@modelcontextprotocol/server-everything/dist/index.js", "streamableHttp")
	server.Env = []string{"PORT=" + port} // and nothing else, since one of its tools shows the environment
	startServer(t, server, address)
	s, adapter := inFrontOf(t, "http://"+address+"/mcp")
	s.expectCheck("speaks MCP 2025-11-25")
	node(t, "everything.js", "http://"+address+"/mcp", adapter+"/mcp")
}

func TestPinnedServerOnTheOlderTypeScriptSDK(t *testing.T) {
	address := testkit.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	server := startServer(t, nodeCommand(t, "contacts-server.js", port), address)
	s := initialise(t, nil, "--upstream", "http://"+address, "--encrypt")
	s.write("tools.yaml", "catalogue:\n  - tools: [invite, mention, confirm]\n    class: {level: A1, impact: L1}\n")
	s.edit("gateway.yaml", "    kind: mcp\n", "    kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}\n")
	launch(t, "tools", "pin", "-c", s.path("gateway.yaml")).expectExit(t, 0, "")
	s.expectCheck("speaks MCP 2025-11-25, and its tools are as pinned")
	s.serve()
	s.serveAdapter()
	node(t, "contacts.js", "http://"+s.adapter+"/mcp")

	server.kill() // and with it, every session
	startServer(t, nodeCommand(t, "contacts-server.js", port), address)
	node(t, "contacts.js", "http://"+s.adapter+"/mcp")
}
