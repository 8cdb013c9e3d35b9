package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A bankOfServices is what "init --with" writes, with each part in a process of its own.
type bankOfServices struct {
	*deployment.Services
	t *testing.T
}

func newServices(t *testing.T, with ...string) bankOfServices {
	b := bankOfServices{testkit.Must(deployment.NewServices(testkit.Must(os.Executable()), t.TempDir(), with...)), t}
	t.Cleanup(func() {
		succeed(t, b.Stop())
		for _, name := range testkit.Must(filepath.Glob(b.Path("logs/*"))) {
			if log := string(testkit.Must(os.ReadFile(name))); strings.Contains(log, "DATA RACE") || strings.Contains(log, confided) {
				t.Errorf("%s: %s", name, log)
			} else if t.Failed() {
				t.Logf("%s ends:\n%s", filepath.Base(name), log[max(0, len(log)-1500):])
			}
		}
	})
	return b
}

// confided is the text of the tests' messages, which may be in no log.
const confided = "between you and me"

func (b bankOfServices) edit(pairs ...string) bankOfServices {
	for i := 0; i < len(pairs); i += 2 {
		succeed(b.t, b.Edit("gateway.yaml", pairs[i], pairs[i+1]))
	}
	return b
}

func (b bankOfServices) start() bankOfServices {
	succeed(b.t, b.Start(b.t.Context()))
	return b
}

func (b bankOfServices) run(args ...string) string {
	b.t.Helper()
	output, err := b.Run(b.t.Context(), args...)
	succeed(b.t, err)
	return strings.TrimSpace(output)
}

func (b bankOfServices) read(name string) string {
	return strings.TrimSpace(string(testkit.Must(os.ReadFile(b.Path(name)))))
}

// A reply is an answer's status, and its body.
type reply string

func (r reply) get(path ...string) string {
	_, body, _ := strings.Cut(string(r), " ")
	if !json.Valid([]byte(body)) {
		return ""
	}
	return string(jsonscan.Text(jsonscan.Get([]byte(body), path...)))
}

func (r reply) is(t *testing.T, pattern string) reply {
	t.Helper()
	matches(t, string(r), "(?s)^"+pattern)
	return r
}

func open(client *http.Client, method, url, body string, header ...string) *http.Response {
	request := testkit.Must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		if value := header[i+1]; value != "" && value != "Bearer " {
			request.Header.Set(header[i], value)
		}
	}
	request.Close = true
	return testkit.Must(client.Do(request))
}

func replyOf(response *http.Response) reply {
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return reply(fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body))))
}

// open calls through the adapter, for a user unless the token is empty.
func (b bankOfServices) open(token, method, path, body string) *http.Response {
	return open(http.DefaultClient, method, "http://"+b.Partner.Address+path, body, "A2A-Version", "1.0", "Content-Type", "application/json", "Authorization", "Bearer "+token)
}

func (b bankOfServices) ask(token, method, path, body string) reply {
	return replyOf(b.open(token, method, path, body))
}

func scripted(id, script string) string {
	return fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}],"metadata":{"sample":{%s}}},"configuration":{"returnImmediately":true}}`, id, confided, script)
}

// begin returns the ID of a new task.
func (b bankOfServices) begin(token, route, id, script string) string {
	b.t.Helper()
	return b.ask(token, "POST", route+"message:send", scripted(id, script)).is(b.t, "200").get("task", "id")
}

// await looks as an operator would, since the caller may have been revoked.
func (b bankOfServices) await(task, text string) reply {
	b.t.Helper()
	var shown string
	defer func() {
		if !strings.Contains(shown, text) {
			b.t.Log(shown)
		}
	}()
	testkit.Eventually(b.t, "the task shows "+text, func() bool {
		shown = b.run("dispatch", "show", task)
		return strings.Contains(shown, text)
	})
	return reply("200 " + shown)
}

// booked returns a task's entries, such as "+1 -1".
func (b bankOfServices) booked(task string) string {
	var amounts []string
	for _, e := range testkit.Must(b.Books(b.t.Context()))[task] {
		amounts = append(amounts, fmt.Sprintf("%+d", e.Amount))
	}
	return strings.Join(amounts, " ")
}

func (b bankOfServices) awaitAdmin(path, text string) {
	b.t.Helper()
	testkit.Eventually(b.t, path+" has "+text, func() bool {
		return strings.Contains(string(replyOf(open(http.DefaultClient, "GET", "http://"+b.At.Admin+path, "", "Authorization", "Bearer "+b.read("bank/admin.token")))), text)
	})
}

func (b bankOfServices) awaitAudit(pattern ...string) {
	b.t.Helper()
	testkit.Eventually(b.t, fmt.Sprint("the audit log has ", pattern), func() bool {
		var log strings.Builder
		for _, name := range testkit.Must(filepath.Glob(b.Path("audit/*/*"))) {
			log.Write(testkit.Must(os.ReadFile(name)))
		}
		for line := range strings.Lines(log.String()) {
			all := true
			for _, text := range pattern {
				all = all && strings.Contains(line, text)
			}
			if all {
				return true
			}
		}
		return false
	})
}

type changes = map[string]any

// An mcpAgent is the official MCP client, through the adapter.
type mcpAgent struct {
	bankOfServices
	agent *mcp.ClientSession
}

func (b bankOfServices) connect(route string) mcpAgent {
	agent := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(b.t.Context(), &mcp.StreamableClientTransport{Endpoint: "http://" + b.Partner.Address + route}, nil))
	b.t.Cleanup(func() { _ = agent.Close() })
	return mcpAgent{b, agent}
}

// use returns "ok" and the structured content, or "refused" and why.
func (p mcpAgent) use(tool string, arguments changes) reply {
	result, err := p.agent.CallTool(p.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return reply("refused " + err.Error())
	} else if result.IsError {
		return reply("refused " + result.Content[0].(*mcp.TextContent).Text)
	}
	return reply("ok " + string(testkit.Must(json.Marshal(result.StructuredContent))))
}

func TestOneProcessRunsEveryServiceOnAFile(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler(), "--with", "Tokens, dispatch,search,artifacts,payments,assets", "--tls", "--encrypt")
	gateway := s.serve()
	matches(t, launch(t, "call", "-c", s.path("adapter.yaml"), "/dispatch/message:stream", "-d", scripted("m", "")).expectExit(t, 0, "").stdout.String(), "(?s)SUBMITTED.*"+confided+".*COMPLETED")
	launch(t, "artifact", "fetch", "-c", s.path("terminal.yaml"), "/terminals/none", "--purpose", "p", "-o", s.path("none")).expectExit(t, 1, "no_such_document")
	launch(t, "call", "-c", s.path("adapter-retail.yaml"), "/http/rates").expectExit(t, 1, "status 404")
	for _, name := range testkit.Must(filepath.Glob(s.path("services.db*"))) {
		if strings.Contains(string(testkit.Must(os.ReadFile(name))), confided) {
			t.Errorf("%s has the message in the clear", name)
		}
	}
	_ = gateway.Process.Signal(syscall.SIGTERM)
	gateway.expectExit(t, 0, "")
}

func TestCheckTriesTheServicesWithoutStartingThem(t *testing.T) {
	t.Parallel()
	b := newServices(t, "tokens", "dispatch")
	matches(t, b.run("check"), `(?s)ok +issuer bank.*ok +services.database.*ok +worker echo.*ok +services.tokens: it can sign.*ok +route /dispatch/`)
	b.edit("  - path: /dispatch/\n", "  - path: /dispatch/\n    card: echo.json\n").run("card", "pin", "--route", "/dispatch/")
	b.start().await(b.begin("", "/dispatch/", "m", ""), "COMPLETED")

	b.edit("services.db", "postgres://nobody@"+testkit.FreeAddress()+"/none", "http://"+b.At.Sample+"/work", "http://"+testkit.FreeAddress(), "qifeng-gateway", "another")
	matches(t, launch(t, "check", "-c", b.Config(0)).expectExit(t, 1, "3 of").stdout.String(), `(?s)FAIL +issuer bank.*FAIL +services.database.*FAIL +worker echo`)
}

func TestWithTheDatabaseDownCallsGetASealed503AndNothingIsLost(t *testing.T) {
	t.Parallel()
	server := testkit.StartPostgres(t)
	b := newServices(t, "tokens", "dispatch").edit("services.db", server.URL, "lease: 10s", "lease: 1s").start()
	var stream []a2a.TaskState
	message := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(confided))
	message.SetMeta("sample", map[string]int{"steps": 2, "stall_after": 1500})
	for event, err := range testkit.Must(b.Agent(t.Context(), "")).SendStreamingMessage(t.Context(), &a2a.SendMessageRequest{Message: message}) {
		succeed(t, err)
		update, _ := event.(*a2a.TaskStatusUpdateEvent)
		if update == nil {
			continue
		}
		if stream = append(stream, update.Status.State); len(stream) == 2 {
			server.Kill()
			b.ask("", "POST", "/dispatch/message:send", scripted("m", "")).is(t, "503") // the adapter has verified its seal
			b.awaitAdmin("/metrics", "qifeng_database_down 1")
			succeed(t, b.Tokens.Kill())
			b.start() // which needs no database
			replyOf(open(http.DefaultClient, "GET", "http://"+b.At.Tokens+"/healthz", "")).is(t, "503")
			server.Start()
		} else if update.Status.State == a2a.TaskStateCompleted && b.booked(string(update.TaskID)) != "+1 +1" {
			t.Errorf("the books have %s", b.booked(string(update.TaskID)))
		}
	}
	if stream[len(stream)-1] != a2a.TaskStateCompleted {
		t.Errorf("the stream had %v", stream)
	}
	b.await(b.begin("", "/dispatch/", "m", ""), "COMPLETED")
	b.awaitAdmin("/metrics", "qifeng_database_down 0")
	testkit.Eventually(t, "the token service is well", func() bool {
		return replyOf(open(http.DefaultClient, "GET", "http://"+b.At.Tokens+"/healthz", "")) == "200 "
	})
}

func TestABackupMovesToPostgreSQLAndRevivesNothing(t *testing.T) {
	t.Parallel()
	b := newServices(t, "tokens", "dispatch").start()
	kept, withdrawn := b.consent("alice"), b.consent("bob")
	done, waiting := b.begin("", "/dispatch/", "done", ""), b.begin("", "/dispatch/", "waiting", `"ask_after":1`)
	b.await(done, "COMPLETED")
	b.await(waiting, "INPUT_REQUIRED")
	b.run("database", "backup", b.Path("backup"))
	b.run("consent", "withdraw", withdrawn)

	succeed(t, b.Stop())
	b.edit("services.db", testkit.StartPostgres(t).URL, "    - bank/ledger.key", "    - bank/newer.key\n    - bank/ledger.key")
	succeed(t, os.WriteFile(b.Path("bank/newer.key"), []byte(strings.Repeat("5a", 16)), 0o600))
	matches(t, b.run("database", "restore", b.Path("backup")), "restored 4 rows")
	matches(t, b.run("database", "reseal"), "4 values are whole, of which 2 were under an older key")
	matches(t, b.run("consent", "list", "alice"), kept+`.* -$`)
	matches(t, b.run("consent", "list", "bob", "--json"), `"withdrawn":`)
	b.start().ask("", "GET", "/dispatch/tasks/"+done, "").is(t, "200 .*"+confided+".*COMPLETED")
	b.ask("", "GET", "/dispatch/tasks/"+waiting, "").is(t, "200 .*reconciling, do not retry")
	b.run("dispatch", "retry", waiting)
	b.await(waiting, `"phase":"waiting"`)
	b.ask("", "POST", "/dispatch/message:send", `{"message":{"messageId":"2","taskId":"`+waiting+`","role":"ROLE_USER","parts":[{"text":"go on"}]}}`).is(t, "200")
	if b.await(waiting, "COMPLETED"); b.booked(waiting) != "+1 +1" {
		t.Errorf("the books have %s", b.booked(waiting))
	}
}

// What the first release with services stored must open in every later one.
func TestAStoredDatabaseAndItsBackupStillOpen(t *testing.T) {
	t.Parallel()
	for _, stored := range []string{"services.db", "services.backup"} {
		b := newServices(t, "tokens", "dispatch")
		succeed(t, os.WriteFile(b.Path("bank/ledger.key"), []byte(strings.Repeat("5a", 16)), 0o600))
		succeed(t, os.WriteFile(b.Path(stored), testkit.Must(os.ReadFile("testdata/schema-1/"+stored)), 0o600))
		if stored != "services.db" {
			b.run("database", "restore", b.Path(stored))
		}
		matches(t, b.run("consent", "list", "alice"), `demo-partner +tasks +acct-1001`)
		task := reply("200 " + b.run("dispatch", "list", "--phase", "ended", "--json")).get("id")
		matches(t, b.run("dispatch", "show", task), `"state":"COMPLETED".*"artifactId":"echo".*(hello ){100}`)
	}
}

func TestStoredDraftsDocumentsAndAssetsStillOpen(t *testing.T) {
	t.Parallel()
	b := newServices(t, "artifacts", "payments", "assets")
	succeed(t, os.WriteFile(b.Path("bank/ledger.key"), []byte(strings.Repeat("5a", 16)), 0o600))
	matches(t, b.run("database", "restore", testkit.Must(filepath.Abs("testdata/schema-3/services.backup"))), "restored 47 rows")
	matches(t, b.run("database", "reseal"), "values are whole")
	matches(t, b.run("payments", "list", "--json"), `"payee_name":"供应商","amount":"1200.50"`)
	matches(t, b.run("dispatch", "show", reply("200 "+b.run("dispatch", "list", "--phase", "ended", "--json")).get("id")), `/terminals/doc-`)
	matches(t, b.run("assets", "show", "slow-query"), `"commit":"abc".*production@1.*Are the statistics fresh`)
	matches(t, b.run("assets", "recipients", "tables"), "service:demo-agent +loans")
	matches(t, b.run("assets", "list", "--releases"), "production +developer")
}

func TestBenchDispatchRuns(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--dir", t.TempDir()}, {"--database", testkit.StartPostgres(t).URL}} {
		p := launch(t, append([]string{"bench", "dispatch", "--runs", "1", "--duration", "20ms", "--waiting", "10"}, flags...)...).expectExit(t, 0, "")
		matches(t, p.stdout.String(), `(?s)bare River +0 +[1-9].*dispatcher +0 +[1-9].*dispatcher +100 +[1-9]`)
	}
}
