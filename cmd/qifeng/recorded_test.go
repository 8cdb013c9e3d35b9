package main

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestTheAuditLogSaysWhoGotATaskAndWhatAnAnswerHeld(t *testing.T) {
	t.Parallel()
	b := newBranch(t, `{"name":"b"}`, `{"name":"hidden"}`, `{"name":"a"}`)
	b.edit("gateway.yaml", mcpRoute, mcpRoute+"    guard: {rules: [{detect: [mobile], action: mask}]}\n")
	b.revoke(0, "", "--tool", "hidden")
	gateway, c := b.serve(), b.customer()
	for range 2 {
		c.gets("200 ", "POST /a2a/message:send", firstOrder, "Idempotency-Key", "k")
	}
	c.gets("200 ", "GET /a2a/tasks", "")
	c.begins(`{"task":"streamed"}`)
	c.calls("200 .*working", "slow", `{"task":"of-tool"}`)
	c.calls(`200 .*138\*{4}5678`, "a", "{}")
	c.gets("200 ", "POST /mcp", testbed.MCP(1, "tools/list", "{}"))
	stop(t, gateway)

	for resource, operations := range map[string][]string{
		"task:t0": {"SendMessage", "SendMessage", "ListTasks"}, "t0": {"SendMessage", "SendMessage", "ListTasks"}, "context:c0": {"SendMessage"},
		"task:streamed": {"SendStreamingMessage"}, "task:of-tool": {"tools/call"}, "task:other": nil,
	} {
		var lines string
		for _, operation := range operations {
			lines += `.*"operation":"` + operation + `".*"result":"received".*\n`
		}
		matches(t, b.audit(0, "", "search", "--json", "--resource", resource), "^"+lines+"$")
	}
	matches(t, b.audit(0, "", "search", "--recipients", "--resource", "task:streamed"), "demo-partner")
	log := b.audit(0, "", "search", "--json")
	matches(t, log, `"guard":\{"[^"]*rules\[0\]":1\}`)
	matches(t, log, fmt.Sprintf(`"listed":\{"count":2,"digest":"%x"\}`, sm3.Sum([]byte("b\na\n"))))
	if strings.Contains(log, "13812345678") {
		t.Errorf("the log has %s", log)
	}
}

func TestInitAsksForNoAuditEntryToBeDeleted(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	if retention := testkit.Must(config.LoadGateway(s.path("gateway.yaml"))).Audit.Retention.Duration; retention != 0 {
		t.Errorf("entries are kept for %v", retention)
	}
	s.dir = t.TempDir()
	s.run(0, "", "init", s.dir, "--production", "--authority", "bank.example", "--upstream", s.upstream)
	matches(t, s.read("gateway.yaml"), `\naudit:\n(  (dir: .*|#.*)\n)+\n`)
}

func TestASlowCallIsEndedAndRecordedBeforeTheGatewayExits(t *testing.T) {
	t.Parallel()
	upstream := make(testbed.Puppet)
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) {
			upstream.ServeHTTP(w, r)
		}
	}))
	gateway, c := s.serve(), s.customer()
	var callers sync.WaitGroup
	for request, body := range map[string]string{"GET /http/slow": "", "POST /http/keyed": "", "POST /a2a/message:send": firstOrder, "POST /mcp": toolCall("slow", "{}")} {
		callers.Go(func() { c.gets("503 .*may have acted", request, body, "Idempotency-Key", "k") })
		upstream.Expect(t, request)
	}
	stop(t, gateway)
	callers.Wait()
	matches(t, s.audit(0, "", "search", "--json"), `^(.*"status":503.*"result":"nothing".*\n){4}$`)
	s.audit(0, "", "verify", "--max-unsealed", "0s")
}

func TestAStalledStreamedListTimesOutAndHarmsNoOtherCall(t *testing.T) {
	t.Parallel()
	b := newBranch(t, `{"name":"a"}`)
	b.edit("gateway.yaml", "upstream_timeout: 2m", "upstream_timeout: 5s")
	b.serve()
	var callers sync.WaitGroup
	callers.Go(func() { b.customer().gets("504 .*upstream_timeout", "POST /mcp", testbed.MCP(1, "prompts/list", "{}")) })
	for range 4 { // a list closes its response early, and these take its connection from the pool
		callers.Go(func() {
			for range 25 {
				b.customer().gets(`200 .*"name":"a"`, "POST /mcp", testbed.MCP(1, "tools/list", "{}"))
				b.customer().calls("200 .*done", "a", "{}")
			}
		})
	}
	callers.Wait()
}

func TestRewrittenFilesKeepTheirModeAndAppAddIsAllOrNothing(t *testing.T) {
	t.Parallel()
	b := newBranch(t, `{"name":"a","inputSchema":{"type":"object"}}`)
	b.pinTools("a")
	keepsMode := func(name string, rewrite func()) {
		t.Helper()
		before := b.read(name)
		succeed(t, os.Chmod(b.path(name), 0o640))
		rewrite()
		if mode := testkit.Must(os.Stat(b.path(name))).Mode(); b.read(name) == before || mode != 0o640 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v, or was not written", name, mode)
		}
	}
	b.locked(func() { b.tools[0] = `{"name":"a","description":"New.","inputSchema":{"type":"object"}}` })
	keepsMode("pins.json", func() { b.run(0, "", "tools", "pin", "-c", b.path("gateway.yaml")) })

	b.run(0, "", "key", "generate", b.path("acme/sign"))
	add := []string{"app", "add", "-c", b.path("gateway.yaml"), "acme", "--signing-key", b.path("acme/sign.pub.pem"), "--operation", "*"}
	before := b.read("gateway.yaml")
	b.run(1, "nothing was changed", append(add, "--not-after", "never")...)
	if _, err := os.Stat(b.path("apps/app-acme")); err == nil || b.read("gateway.yaml") != before {
		t.Error("a failed registration has left something")
	}
	keepsMode("gateway.yaml", func() { b.run(0, "", add...) })
	b.write("gateway.yaml", before) // as if it had been killed before its last step
	b.run(0, "", add...)
	b.check("gateway.yaml", 0)
}
