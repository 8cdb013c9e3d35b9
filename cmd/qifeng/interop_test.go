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

	"github.com/qifeng-gateway/qifeng/internal/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

const interop = "../../interop/"

// node runs a JavaScript program in interop, which must succeed.
func node(t *testing.T, args ...string) {
	t.Helper()
	_, err := os.Stat(interop + "node_modules")
	testkit.Need(t, "Node 22, with the packages in interop,", err)
	program := testkit.Must(filepath.Abs("../../.tools/node/bin/node"))
	if _, err := os.Stat(program); err != nil {
		program = "node"
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = interop
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

// startConformanceServer runs the Go SDK's server with the suite's fixtures, and returns its URL.
func startConformanceServer(t *testing.T) string {
	program, address := filepath.Join(t.TempDir(), "server"), testkit.FreeAddress()
	if output, err := exec.Command("go", "build", "-o", program, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	server := &process{Cmd: exec.Command(program, "-http", address)}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.kill)
	testkit.Eventually(t, "the conformance server listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address
}

// conformance runs the official suite, and returns "ID STATUS" for the checks of each scenario.
// It leaves out those of the Tasks extension, which that server lacks.
func conformance(t *testing.T, url string) map[string][]string {
	results, scenarios := t.TempDir(), map[string][]string{}
	node(t, "node_modules/@modelcontextprotocol/conformance/dist/index.js", "server", "--url", url+"/mcp", "--requirements", "2026-07-28", "-o", results)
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
				t.Errorf("%s, %s: %+v", url, name, check)
			}
		}
	}
	return scenarios
}

func TestOfficialMCPSuiteAndJavaScriptClients(t *testing.T) {
	server := startConformanceServer(t)
	s := initialise(t, nil, "--upstream", server)
	s.serve()
	s.serveAdapter()

	t.Run("conformance", func(t *testing.T) {
		direct, through := conformance(t, server), conformance(t, "http://"+s.adapter)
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
	t.Run("clients", func(t *testing.T) { node(t, "mcp.js", "http://"+s.adapter+"/mcp") })
}

func TestOfficialJavaScriptA2AClient(t *testing.T) {
	s := initialise(t, samplebank.Handler("http://inside.invalid"))
	s.serve()
	s.serveAdapter()
	node(t, "a2a.js", "http://"+s.adapter)
}
