package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestTheOfficialClientUsesTheDispatcher(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { useTheDispatcher(t, newServices(t, "dispatch").start()) })
	t.Run("PostgreSQL, with the work done by a second dispatcher", func(t *testing.T) {
		b := newServices(t, "dispatch").edit("services.db", testkit.StartPostgres(t).URL, "lease: 10s", "lease: 10s\n    concurrency: 1")
		second := testkit.FreeAddress()
		succeed(t, os.WriteFile(b.Path("second.yaml"), []byte(strings.Replace(b.read("gateway.yaml"), b.At.Dispatch, second+"\"\n    url: \"http://"+b.At.Dispatch, 1)), 0o600))
		b.start().await(b.begin("", "/dispatch/", "busy", `"stall_before":60000`), "is before") // which takes the first one's only place
		succeed(t, b.Service("dispatch", "second.yaml", second).Start(t.Context()))
		useTheDispatcher(t, b)
	})
}

func useTheDispatcher(t *testing.T, b bankOfServices) {
	ctx, agent := t.Context(), testkit.Must(b.Agent(t.Context(), ""))
	send := func(text string, script map[string]int, change func(*a2a.Message)) (*a2a.Task, error) {
		message := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))
		message.ContextID = "ours"
		message.SetMeta("sample", script)
		change(message)
		result, err := agent.SendMessage(ctx, &a2a.SendMessageRequest{Message: message})
		task, _ := result.(*a2a.Task)
		return task, err
	}
	asIs := func(*a2a.Message) {}
	expect := func(task *a2a.Task, state a2a.TaskState, booked string) {
		t.Helper()
		if task.Status.State != state || b.booked(string(task.ID)) != booked {
			t.Errorf("%s, with %q in the books", task.Status.State, b.booked(string(task.ID)))
		}
	}

	asked := testkit.Must(send("first", map[string]int{"ask_after": 1}, asIs))
	expect(asked, a2a.TaskStateInputRequired, "+1")
	answered := testkit.Must(send("第二\x00", nil, func(m *a2a.Message) { m.TaskID = asked.ID }))
	if expect(answered, a2a.TaskStateCompleted, "+1 +1"); answered.Artifacts[0].Parts[0].Text() != "第二\x00" || len(answered.History) != 3 {
		t.Errorf("%+v", answered)
	}
	expect(testkit.Must(send("x", map[string]int{"steps": 3, "fail_in": 3}, asIs)), a2a.TaskStateFailed, "+1 +1 -1 -1")
	if _, err := agent.CancelTask(ctx, &a2a.CancelTaskRequest{ID: asked.ID}); !strings.Contains(fmt.Sprint(err), "ended") {
		t.Errorf("cancelling a task that has ended: %v", err)
	}

	named := func(m *a2a.Message) { m.ID = "order-1" }
	once := testkit.Must(send("x", nil, named))
	if expect(once, a2a.TaskStateCompleted, "+1"); testkit.Must(send("x", nil, named)).ID != once.ID {
		t.Error("a repeat made another task")
	} else if _, err := send("y", nil, named); err == nil {
		t.Error("other content was taken under the same ID")
	}

	var listed []a2a.TaskID
	for request := (&a2a.ListTasksRequest{ContextID: "ours", PageSize: 1, Status: a2a.TaskStateCompleted}); request != nil; {
		page := testkit.Must(agent.ListTasks(ctx, request))
		for _, task := range page.Tasks {
			listed = append(listed, task.ID)
		}
		if request.PageToken = page.NextPageToken; page.NextPageToken == "" {
			request = nil
		}
	}
	if !slices.Equal(listed, []a2a.TaskID{once.ID, asked.ID}) {
		t.Errorf("the list has %v", listed)
	}

	const exact = `{"amount":12345678901234567890.10}`
	b.ask("", "POST", "/dispatch/message:send", `{"message":{"messageId":"n","role":"ROLE_USER","parts":[{"data":`+exact+`}]}}`).is(t, "200 .*"+exact)
	b.ask("", "POST", "/dispatch/message:stream", `{"message":{"messageId":"o","role":"ROLE_USER","parts":[]}}`).is(t, "400 .*at least one part")
	replyOf(open(http.DefaultClient, "GET", "http://"+b.At.Dispatch+"/echo/tasks/"+string(once.ID), "")).is(t, "403")
}

// withFinal adds an operation that has no undo.
func (b bankOfServices) withFinal(settings string) bankOfServices {
	succeed(b.t, b.Edit("adapter.yaml", "routes:\n", "routes:\n  - {path: /final/, kind: a2a}\n"))
	return b.edit("    operations:\n", fmt.Sprintf("    operations:\n      - {name: final, worker: \"http://%s/work\", safety: Fenced, %s}\n", b.At.Sample, settings),
		"routes:\n", fmt.Sprintf("routes:\n  - {path: /final/, kind: a2a, upstream: \"http://%s/final/\"}\n", b.At.Dispatch))
}

func TestARevocationCancelsUndoesOrFreezes(t *testing.T) {
	t.Parallel()
	b := newServices(t, "dispatch").withFinal("").edit("lease: 10s", "lease: 10s\n    concurrency: 2").start()
	const halfWay = `"steps":2,"stall_after":60000`
	reversible, irreversible := b.begin("", "/dispatch/", "a", halfWay), b.begin("", "/final/", "b", halfWay)
	b.await(reversible, "is after")
	b.await(irreversible, "is after")
	untouched := b.begin("", "/final/", "c", "") // for which there is no place yet
	b.run("revoke", "--app", "demo-partner")
	b.await(untouched, "CANCELED")
	succeed(t, b.Release(t.Context(), "first"))
	b.await(reversible, "CANCELED")
	b.await(irreversible, `"phase":"manual"`).is(t, `200 .*cannot be undone.*"effect":"some"`)
	if got := []string{b.booked(untouched), b.booked(reversible), b.booked(irreversible)}; !slices.Equal(got, []string{"", "+1 -1", "+1"}) {
		t.Errorf("the books have %q", got)
	}

	b.run("revoke", "--app", "demo-partner", "--lift")
	testkit.Eventually(t, "the caller is told", func() bool {
		return strings.Contains(string(b.ask("", "GET", "/final/tasks/"+irreversible, "")), "reconciling, do not retry")
	})
	b.awaitAdmin("/metrics", "qifeng_dispatch_manual_tasks 1")
	for _, documented := range regexp.MustCompile(`qifeng_(database|dispatch)_\w+`).FindAllString(readPage("docs/operators/services.md").prose, -1) {
		b.awaitAdmin("/metrics", "\n"+documented+" ")
	}
	b.awaitAdmin("/status.json", `"help":"Tasks in the manual queue.","value":1,"urgent":true`)
	matches(t, b.read("logs/dispatch-of-gateway.log"), "went to the manual queue.*"+irreversible+".*alert=true")
	matches(t, b.run("dispatch", "list"), `^TASK.*\n`+irreversible+` +final +demo-partner .* some [^\n]*$`)
	launch(t, "dispatch", "retry", irreversible, "-c", b.Config(0)).expectExit(t, 1, "has no undo; resolve it")
	launch(t, "dispatch", "resolve", untouched, "--as", "failed", "-c", b.Config(0)).expectExit(t, 1, "not in the manual queue")
	launch(t, "dispatch", "resolve", irreversible, "--as", "working", "-c", b.Config(0)).expectExit(t, 2, "--as must be")
	b.run("dispatch", "resolve", strings.ToLower(irreversible), "--as", "Cancelled", "--reason", "reversed by hand")
	b.ask("", "GET", "/final/tasks/"+irreversible, "").is(t, "200 .*CANCELED")
	b.awaitAdmin("/metrics", "qifeng_dispatch_manual_tasks 0")
	b.awaitAudit(`"resolve"`, irreversible, "reversed by hand")
}

func TestNoStepRunsWithoutAuthority(t *testing.T) {
	t.Parallel()
	b := newServices(t, "dispatch").start()
	task := b.begin("", "/dispatch/", "a", `"steps":2,"stall_after":60000`)
	b.await(task, "is after")
	succeed(t, b.Gateways[0].Kill())
	succeed(t, b.Release(t.Context(), "first"))
	testkit.Eventually(t, "the dispatcher waits", func() bool { return strings.Contains(b.read("logs/dispatch-of-gateway.log"), "no gateway says") })
	succeed(t, b.Edit("policy.cedar", `@id("discover")`, `forbid (principal, action, resource);`+"\n"+`@id("discover")`))
	if b.start().await(task, "CANCELED"); b.booked(task) != "+1 -1" {
		t.Errorf("the books have %s", b.booked(task))
	}
}

func TestATaskPastItsAttemptsWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	b := newServices(t, "dispatch").withFinal("attempts: 2, timeout: 3s").start()
	slow := b.begin("", "/final/", "slow", `"stall_before":60000,"stall_later":60000`)
	b.await(slow, `"phase":"manual"`).is(t, `200 .*longer than its timeout.*"effect":"unknown"`)
	succeed(t, b.Sample.Kill())
	task := b.begin("", "/final/", "a", "")
	b.await(task, `"phase":"manual"`).is(t, `200 .*2 attempts failed.*cannot be reached.*"effect":"none"`)

	succeed(t, b.edit("timeout: 3s", "timeout: 1m").start().Dispatcher.Reload(t.Context(), "config reloaded"))
	b.run("dispatch", "retry", task)
	if b.await(task, "COMPLETED"); b.booked(task) != "+1" {
		t.Errorf("the books have %s", b.booked(task))
	}
	succeed(t, b.edit("lease: 10s", "lease: 5s").Dispatcher.Reload(t.Context(), "it takes a restart to change services.dispatch.lease"))
}

// The gateway learns of a blocking send's task only when it ends.
func TestATaskThatTheGatewayHasYetToHearOfIsDecidedToo(t *testing.T) {
	t.Parallel()
	b, answer := newServices(t, "dispatch").start(), make(chan reply)
	go func() {
		answer <- b.ask("", "POST", "/dispatch/message:send", strings.Replace(scripted("a", `"steps":2,"stall_after":60000`), "true", "false", 1))
	}()
	var task string
	testkit.Eventually(t, "there is a task", func() bool {
		task = reply("200 " + b.run("dispatch", "list", "--phase", "queued", "--json")).get("id")
		return task != ""
	})
	b.await(task, "is after")
	succeed(t, b.Edit("policy.cedar", `@id("discover")`, `forbid (principal, action, resource);`+"\n"+`@id("discover")`))
	succeed(t, b.Gateways[0].Reload(t.Context(), "reloaded"))
	succeed(t, b.Release(t.Context(), "first"))
	if b.await(task, "CANCELED"); b.booked(task) != "+1 -1" {
		t.Errorf("the books have %s", b.booked(task))
	}
	(<-answer).is(t, "(403|200 .*CANCELED)")
}

func TestRetriesThroughAnOutageAreChargedOnce(t *testing.T) {
	t.Parallel()
	server := testkit.StartPostgres(t)
	b := newServices(t, "dispatch").edit("services.db", server.URL, `accounts: ["*"]`, `accounts: ["*"]`+"\n        amounts: [{currency: CNY, daily_total: 100}]",
		"  - path: /dispatch/\n", "  - path: /dispatch/\n    bind: {amounts: [message.parts.data.amount], currency: CNY}\n").start()
	send := func(id string, amount int) reply {
		return b.ask("", "POST", "/dispatch/message:send", fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"data":{"amount":%d}}]}}`, id, amount))
	}
	send("a", 10).is(t, "200")
	server.Kill()
	for range 3 {
		send("b", 60).is(t, "503")
	}
	server.Start()
	testkit.Eventually(t, "it is served", func() bool { return !strings.HasPrefix(string(send("b", 60)), "503") })
	send("b", 60).is(t, "200")
	send("c", 30).is(t, "200")
	send("d", 1).is(t, "403 .*daily total")
}

func TestAServiceTakesUpANewLedgerKey(t *testing.T) {
	t.Parallel()
	b := newServices(t, "dispatch").start()
	task := b.begin("", "/dispatch/", "a", "")
	b.await(task, "COMPLETED")
	succeed(t, os.WriteFile(b.Path("bank/newer.key"), []byte(strings.Repeat("5a", 16)), 0o600))
	succeed(t, b.edit("    - bank/ledger.key", "    - bank/newer.key\n    - bank/ledger.key").Dispatcher.Reload(t.Context(), "config reloaded"))
	matches(t, b.run("database", "reseal"), "of which 1 were")
	b.ask("", "GET", "/dispatch/tasks/"+task, "").is(t, "200")
}
