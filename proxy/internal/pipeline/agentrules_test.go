package pipeline_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// agentRoute adds keys to the A2A route.
func agentRoute(keys ...string) testbed.Options {
	return testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: a2a", strings.Join(append(of("kind: a2a"), keys...), "\n    "))
	}}
}

// startTenanted has the partner in the tenant acme, and its rival in none.
func startTenanted(t *testing.T) agent {
	options := agentRoute("multi_tenant: true")
	options.Config = func(c *config.Gateway) { grantOf(c, devsetup.AppID).Caller.Tenant = "acme" }
	return startAgent(t, options)
}

const reply = `{"message":{"messageId":"r"}}`

func withParts(parts string) string { return `{"message":{"parts":[` + parts + `]}}` }

func TestA2ARequestHasOneReading(t *testing.T) {
	a := startAsking(t, testbed.Options{})
	for _, body := range []string{
		`{"Message":{}}`, `{"request":{}}`, `{"message":{},"TENANT":""}`, `{"message":{},"meta_data":{}}`, `{"message":[]}`, `[{"message":{}}]`,
		`{"message":{"task_id":"t"}}`, `{"message":{"tas\u212aId":"t"}}`, `{"message":{"taskıd":"t"}}`, `{"message":{"Role":1}}`,
		`{"message":{"reference_task_ids":[]}}`, `{"message":{"content":[]}}`, `{"message":{"parts":{"0":{"url":"x"}}}}`,
		`{"message":{"parts":[],"parts":[]}}`, `{"message":{}} {}`,
		withParts(`{"text":""},{"URL":"x"}`), withParts(`{"media_type":"x"}`), withParts(`{"fileName":"x"}`), withParts(`{"file":{"uri":"x"}}`),
		withParts(`[{"url":"x"}]`), withParts(`{"text":"a","data":{}}`),
		`{"configuration":{"return_immediately":true}}`, `{"configuration":{"task_push_notification_config":{}}}`,
	} {
		a.refuses("400 INVALID_ARGUMENT", wholeSend, body)
	}
	for _, request := range []string{
		getTask + "?history_length=1", getTask + "?historyLength=1&historyLength=2", getTask + "?id=u", getTask + "?x=1;tenant=a", getTask + "?Tenant=a",
		getTask + "?tenant[0]=a", getTask + "?[tenant]=a", getTask + "?a2a-version=0.3", "GET /a2a/tasks?context_id=c", "GET /a2a/tasks?PageSize=1",
		wholeSend + "?message.taskId=u", "GET /a2a/t%61sks/t", "POST /a2a/tasks/t:%63ancel",
	} {
		a.refuses("400 INVALID_ARGUMENT", request, "{}")
	}
	for _, request := range []string{cancelTask, subscribeTo, getTask, "GET /a2a/tasks"} {
		a.refuses("400 INVALID_ARGUMENT", request, `{"Tenant":"a"}`)
	}
	a.refuses("400 INVALID_ARGUMENT", getTask, "", "A2A_Version", "0.3")

	for _, target := range []string{"/a2a/tasks/t%3Asubscribe", "/a2a/tasks/t%2FpushNotificationConfigs", "/a2a/a%2ftasks", "/a2a/tasks/t%253Acancel"} {
		request := a.sign("GET", "/a2a/tasks/t", "")
		request.Target = target // the profile has no way to sign it
		if got := a.dial().Send(request.Wire()); got.StatusCode != 400 || a.Forwarded.Load() != 1 {
			t.Errorf("%s: got %s, after %d calls", target, got.Status, a.Forwarded.Load())
		}
	}

	const free = `{"task_id":1,"Parts":[{"URL":"x","url":"y"}],"TENANT":2,"tenant":"a"}`
	body := `{"metadata":` + free + `,"tenant":"","novel":1,"message":{"metadata":` + free + `,"parts":[{"data":` + free + `,"text":null,"metadata":` + free + `}]}}`
	if got := a.answered(wholeSend+"?novel=1&novel=2", body, 200, reply); got != "200 "+reply {
		t.Errorf("got %s", got)
	}
}

func TestA2AVersionIsPinned(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	for _, c := range [][2]string{{"", ""}, {"", "0.3"}, {"", "1.01"}, {"", "1.0.x"}, {"", "1.0, 0.3"}, {"?A2A-Version=", ""}, {"?A2A-Version=0.3", "1.0"}, {"?A2A-Version=1.0", "1.1"}} {
		for _, request := range []string{wholeSend, "GET /a2a/tasks", "GET /a2a/extendedAgentCard"} {
			a.refuses("400 VERSION_NOT_SUPPORTED", request+c[0], newTask, "A2A-Version", c[1])
		}
	}
	sent := later(func() string { return a.whole(wholeSend+"?A2A-Version=1.0", newTask, "A2A-Version", "") })
	v := a.expect(wholeSend + "?A2A-Version=1.0")
	if v.Answer(200, reply); sent() != "200 "+reply || v.Header.Get("A2A-Version") != "1.0" {
		t.Errorf("the upstream got %v", v.Header)
	}
}

func TestPushIsRefusedEverywhere(t *testing.T) {
	a := startTenanted(t)
	for _, request := range []string{"POST /a2a/tasks/t/pushNotificationConfigs", "GET /a2a/acme/tasks/t/pushNotificationConfigs", "DELETE /a2a/tasks/t/pushNotificationConfigs/1"} {
		a.refuses("400 PUSH_NOTIFICATION_NOT_SUPPORTED", request, "")
	}
	for _, name := range []string{"taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"} {
		a.refuses("400 PUSH_NOTIFICATION_NOT_SUPPORTED", "POST /a2a/acme/message:stream", `{"message":{},"configuration":{"`+name+`":{}}}`)
	}
}

func TestTenantIsOnlyTheCallersOwn(t *testing.T) {
	naming := func(tenant string) [][2]string {
		return [][2]string{
			{"POST /a2a/" + tenant + "/message:send", newTask},
			{wholeSend + "?tenant=" + tenant, newTask},
			{wholeSend, `{"message":{},"tenant":"` + tenant + `"}`},
		}
	}
	t.Run("where there are none", func(t *testing.T) {
		a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { grantOf(c, devsetup.AppID).Caller.Tenant = "acme" }})
		for _, c := range naming("acme") {
			a.refuses("404 NO_TENANTS", c[0], c[1])
		}
		a.answered(wholeSend, newTask, 200, working)
		a.expect(subscribeTo)
	})
	t.Run("where there are", func(t *testing.T) {
		a := startTenanted(t)
		for _, c := range append(naming("other"), [2]string{wholeSend, newTask}, [2]string{"GET /a2a/ACME/tasks"}, [2]string{"GET /a2a/other/extendedAgentCard"}) {
			a.refuses("403 WRONG_TENANT", c[0], c[1])
		}
		a.refuses("400 two tenants", "POST /a2a/acme/message:send", `{"tenant":"other"}`)
		a.refuses("400 two tenants", "POST /a2a/acme/tasks/t:cancel?tenant=other", "")
		a.refuses("400 tasks", "GET /a2a/Tasks/tasks", "")
		for _, c := range naming("acme") {
			a.rival().refuses("403 WRONG_TENANT", c[0], c[1])
			sent := later(func() string { return a.whole(c[0], c[1]) })
			a.expect(strings.Replace(c[0], wholeSend, "POST /a2a/acme/message:send", 1)).Answer(200, reply)
			sent()
		}
		a.rival().answered(wholeSend, newTask, 200, reply)

		listed := later(func() string { return a.whole("GET /a2a/tasks?tenant=acme", "") })
		a.expect("GET /a2a/acme/tasks?pageSize=100&tenant=acme").Answer(200, "{}")
		listed()
	})
}

func TestTenantsTaskIsFollowedInItsTenant(t *testing.T) {
	a := startTenanted(t)
	a.answered("POST /a2a/acme/message:send", newTask, 200, working)
	v := a.expect("POST /a2a/acme/tasks/t:subscribe").Send(working)
	got := later(func() string { return a.whole(getTask+"?tenant=acme", "") })
	a.expect("GET /a2a/acme/tasks/t?tenant=acme").Answer(200, "{}")
	got()
	for _, verb := range []string{"GET", "POST"} {
		a.stream(verb+" /a2a/acme/tasks/t:subscribe", "").sees(t, "1 resync "+working)
	}
	a.Restart()
	v.Close()
	a.expect("POST /a2a/acme/tasks/t:subscribe").Answer(400, "{}")
	a.expect("GET /a2a/acme/tasks/t")
}

func TestPartsPointOnlyToAllowedPlaces(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a part's URL was fetched") }))
	t.Cleanup(files.Close)
	pointing := func(path string) string { return withParts(fmt.Sprintf(`{"text":"see"},{"url":%q}`, files.URL+path)) }
	t.Run("which by default are none", func(t *testing.T) {
		startAgent(t, testbed.Options{}).refuses("403 URL_NOT_ALLOWED", wholeSend, pointing("/loans/1"))
	})
	t.Run("which a route lists", func(t *testing.T) {
		a := startAgent(t, agentRoute(`part_urls: ["`+files.URL+`/loans/"]`))
		for _, body := range []string{pointing("/payroll/1"), pointing("/loans/../payroll/1"), withParts(`{"url":["x"]}`)} {
			a.refuses("403 URL_NOT_ALLOWED", streamSend, body)
		}
		a.answered(wholeSend, pointing("/loans/1"), 200, reply)
	})
}

func TestTurnsAreCappedAcrossRestarts(t *testing.T) {
	a := startAsking(t, agentRoute("max_turns: 3"))
	for turn := 2; turn <= 3; turn++ {
		s, v := a.send(secondTurn, of(status("t", "INPUT_REQUIRED")), "Idempotency-Key", fmt.Sprint(turn))
		v.Close()
		s.sees(t, fmt.Sprint(turn, " ", status("t", "INPUT_REQUIRED")), "complete")
		a.Restart()
	}
	a.refuses("409 TOO_MANY_TURNS", streamSend, secondTurn)
	a.refuses("409 TOO_MANY_TURNS", wholeSend, secondTurn)

	retried := later(func() stream { return a.stream(streamSend, secondTurn, "Idempotency-Key", "3") }) // which is no new turn
	a.expect(getTask).Answer(200, testbed.BareTask("t", "INPUT_REQUIRED"))
	retried().sees(t, "3 "+status("t", "INPUT_REQUIRED"), "complete")
}

func TestTurnThatWasNotSentIsNotCounted(t *testing.T) {
	a := startAsking(t, agentRoute("max_turns: 2", "concurrency: 1"))
	other := later(func() string { return a.whole(wholeSend, newTask) })
	busy := a.expect(wholeSend)
	for range 2 {
		a.refuses("503 UPSTREAM_BUSY", streamSend, secondTurn)
	}
	busy.Answer(200, reply)
	other()
	s, _ := a.send(secondTurn, of(completed))
	s.sees(t, "2 "+completed, "complete")
}

func TestImpossibleStateIsNeverShown(t *testing.T) {
	for name, event := range map[string]string{
		"a step back":     status("t", "SUBMITTED"),
		"an unknown name": status("t", "DONE"),
		"a number":        `{"statusUpdate":{"taskId":"t","status":{"state":3}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, testbed.Options{})
			s, _ := a.send(newTask, of(working, status("t", "UNSPECIFIED"), event))
			a.expect(subscribeTo).Send(task("t", "FAILED"))
			s.sees(t, "1 "+working, "2 "+status("t", "UNSPECIFIED"), "3 resync "+task("t", "FAILED"), "complete")
			a.Log.Await(t, "alert=true")
		})
	}
	t.Run("from the start", func(t *testing.T) {
		if got := startAgent(t, testbed.Options{}).answered(wholeSend, newTask, 200, task("t", "DONE")); !strings.HasPrefix(got, "502") {
			t.Errorf("got %s", got)
		}
	})
	t.Run("after a restart", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		s, v := a.send(newTask, of(working, chunk("t", "a")))
		seen := s.sees(t, "1 "+working, "2 "+chunk("t", "a"))
		a.Restart()
		v.Close()
		a.expect(subscribeTo).Send(task("t", "SUBMITTED"))
		a.expect(subscribeTo).Send(task("t", "COMPLETED"))
		a.resume(seen).sees(t, "3 resync "+task("t", "COMPLETED"), "complete")
	})
	t.Run("after the end", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		s, _ := a.send(newTask, of(working, status("t", "FAILED"), task("t", "COMPLETED")))
		s.sees(t, "1 "+working, "2 "+status("t", "FAILED"), "complete")
		for _, request := range []string{getTask, cancelTask} {
			for state, want := range map[string]string{"COMPLETED": "502", "WORKING": "502", "FAILED": "200"} {
				if got := a.answered(request, "", 200, testbed.BareTask("t", state), "Idempotency-Key", state); !strings.HasPrefix(got, want) {
					t.Errorf("%s, %s: got %s", request, state, got)
				}
			}
		}
		a.refuses("409 OUTCOME_UNKNOWN", cancelTask, "", "Idempotency-Key", "COMPLETED")
		for state, want := range map[string]string{"COMPLETED": "502", "DONE": "502", "FAILED": "200"} {
			listed := later(func() string { return a.whole("GET /a2a/tasks", "") })
			a.expect("GET /a2a/tasks?pageSize=100").Answer(200, `{"tasks":[`+testbed.BareTask("t", state)+`]}`)
			if got := listed(); !strings.HasPrefix(got, want) {
				t.Errorf("listed as %s: got %s", state, got)
			}
		}
	})
}

func TestAnswerWithTwoReadingsIsNotPassedOn(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	for _, answer := range []string{
		`{"task":{"id":"u","id":"v"}}`, `{"Task":{"id":"u"}}`, `{"task":{"id":"u"},"message":{}}`, "{\"task\":{\"id\":\"u\",\"a\":\"\xff\"}}",
	} {
		if got := a.answered(wholeSend, newTask, 200, answer); !strings.HasPrefix(got, "502") {
			t.Errorf("%s: got %s", answer, got)
		}
	}
}

func TestRouteMayRequireATask(t *testing.T) {
	a := startAsking(t, agentRoute("require_task: true"))
	for _, c := range []struct {
		status       int
		answer, want string
	}{{200, reply, "NO_TASK"}, {200, "{}", "NO_TASK"}, {202, task("u", "COMPLETED"), "NO_TASK"}, {400, "declined", "400 declined"}, {200, task("u", "COMPLETED"), `"id":"u"`}} {
		if got := a.answered(wholeSend, newTask, c.status, c.answer); !strings.Contains(got, c.want) {
			t.Errorf("%d %s: got %s", c.status, c.answer, got)
		}
	}
	s, _ := a.send(newTask, of(reply))
	s.sees(t, "upstream_error")
	s, _ = a.send(secondTurn, of(reply)) // it has a task already
	s.sees(t, "0 "+reply, "complete")
}

func TestTenantsTaskIsRecalledInItsTenant(t *testing.T) {
	a := startTenanted(t)
	a.answered("POST /a2a/acme/message:send", newTask, 200, question)
	a.revoke("app", devsetup.AppID)
	a.expect("POST /a2a/acme/tasks/t:cancel").Answer(200, testbed.BareTask("t", "CANCELED"))
	a.expect("GET /a2a/acme/tasks/t").Answer(200, testbed.BareTask("t", "CANCELED"))
	a.Log.Await(t, "it has stopped")
}
