package pipeline_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestPlainRouteIsNoWayToAnAgent(t *testing.T) {
	const rpc = `{"jsonrpc":"2.0","id":1,"METHOD":"tasks\/get"}`
	startWith := func(t *testing.T, offers string) gateway {
		return start(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == call.CardPath && offers == "":
				w.WriteHeader(http.StatusServiceUnavailable)
			case r.URL.Path == call.CardPath:
				_, _ = io.WriteString(w, testbed.CardOffering(offers))
			case r.UserAgent() != a2acodec.UserAgent:
				_, _ = io.WriteString(w, "reached")
			case strings.HasPrefix(r.URL.Path, "/tasks/"):
				http.Error(w, "TASK_NOT_FOUND", http.StatusNotFound)
			default:
				http.NotFound(w, r)
			}
		}, testbed.Options{Probed: true})
	}
	for _, c := range []struct {
		offers, target, body, coding string
		passes                       bool
	}{
		{offers: "JSONRPC 0.3 http://a/http/rpc", target: "/http/rpc", body: rpc},
		{offers: "JSONRPC 0.3 http://a/http/rpc", target: "/http/RPC/x", body: "[" + rpc + "]"},
		{offers: "JSONRPC 0.2 http://a/", target: "/http/x", body: "\ufeff" + `{"method":"tasks/send"}`},
		{offers: "JSONRPC 1.0 http://a/", target: "/http/x", body: "packed", coding: "gzip"},
		{offers: "JSONRPC 1.0 http://a/", target: "/http/x", body: "{\x00}\x00"},
		{offers: "JSONRPC 1.0 http://a/", target: "/http/x", body: "{method:GetTask}"},
		{offers: "HTTP+JSON 1.0 http://a/", target: "/http/message:send"}, // as the tenant "http"
		{offers: "HTTP+JSON 0.3 http://a/http/old", target: "/http/old/v1/tasks/t:cancel"},
		{offers: "", target: "/http/x", body: rpc},

		{offers: "JSONRPC 1.0 http://a/", target: "/http/x", body: `{"jsonrpc":"2.0","method":"rates"}`, passes: true},
		{offers: "JSONRPC 1.0 http://a/", target: "/http/tasks/1", passes: true},
		{offers: "JSONRPC 1.0 http://a/rpc", target: "/http/x", body: rpc, passes: true},
		{offers: "HTTP+JSON 1.0 http://a/a2a", target: "/http/tasks/1", body: "packed", coding: "gzip", passes: true},
	} {
		t.Run(c.offers+c.target, func(t *testing.T) {
			t.Parallel()
			var headers []string
			if c.coding != "" {
				headers = of("Content-Encoding", c.coding)
			}
			head, got := startWith(t, c.offers).call("POST", c.target, c.body, headers...)
			if c.passes && got != "reached" || !c.passes && (head.Status != 403 || !strings.Contains(got, "served only on /a2a/")) {
				t.Errorf("got %d %s", head.Status, got)
			}
		})
	}
}

func TestCardCannotLeadToARouteThatMovesMoney(t *testing.T) {
	agent := testbed.RPCAgent{Card: testbed.CardOffering("JSONRPC 1.0 http://a/http/pay"), CardPath: call.CardPath, Path: "/http/pay"}
	g := start(t, agent.ServeHTTP, testbed.Options{Probed: true, Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: http", "kind: http\n    class: {level: A2, impact: L3}")
	}})
	if head, got := g.call("POST", "/a2a/message:send", newTask); head.Status != 502 || !strings.Contains(got, "another route's") {
		t.Errorf("got %d %s", head.Status, got)
	}
}

func TestOlderAgentsTaskIsOwnedGuardedAndRecovered(t *testing.T) {
	const (
		number = "6222021234567890128"
		begun  = `{"kind":"task","id":"urn:uuid:7d1c","contextId":"c","status":{"state":"working"}}`
		ended  = `{"kind":"task","id":"urn:uuid:7d1c","contextId":"c","status":{"state":"completed"}}`
		// In 1.0 the guard would take this "raw" for base64, and this "id" for a handle.
		chunk = `{"kind":"artifact-update","taskId":"urn:uuid:7d1c","id":"` + number + `","artifact":{"parts":[{"kind":"text","text":"` + number + `","raw":"` + number + `"}]}}`
	)
	rpc := testbed.RPCAgent{Card: testbed.CardOffering("JSONRPC 0.3 http://a/rpc"), CardPath: call.CardPath, Path: "/rpc", Results: func(method string, _ []byte) []string {
		if method == "message/stream" {
			return of(begun, chunk) // and then it closes too soon
		}
		return of(ended)
	}}
	options := agentRoute("guard: {rules: [{detect: [card], action: mask}]}")
	options.Probed, options.Config = true, func(c *config.Gateway) { addApp(c, "rival") }
	a := agent{gateway: start(t, rpc.ServeHTTP, options)}

	got, ending := a.stream(streamSend, newTask).rest()
	if ending != "complete" || strings.Contains(got, number) || !strings.Contains(got, `"parts":[{"text":"`) || !strings.Contains(got, "TASK_STATE_COMPLETED") {
		t.Errorf("got %s, ending %s", got, ending)
	}
	if got := a.whole("GET /a2a/tasks/urn:uuid:7d1c", ""); got != `200 {"id":"urn:uuid:7d1c","contextId":"c","status":{"state":"TASK_STATE_COMPLETED"}}` {
		t.Errorf("got %s", got)
	}
	a.rival().refuses("404 TASK_NOT_FOUND", "GET /a2a/tasks/urn:uuid:7d1c", "")
	a.rival().refuses("404 TASK_NOT_FOUND", "GET /a2a/tasks/-?id=urn%3Auuid%3A7d1c", "")
	a.refuses("400 UNSUPPORTED_OPERATION", "GET /a2a/tasks", "")
}

func TestPatchVersionIsServed(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	sent := later(func() string { return a.whole(wholeSend+"?A2A-Version=1.0.1", newTask, "A2A-Version", "1.0.0") })
	v := a.expect(wholeSend + "?A2A-Version=1.0")
	if v.Answer(200, reply); sent() != "200 "+reply || v.Header.Get("A2A-Version") != "1.0" {
		t.Errorf("the upstream got %v", v.Header)
	}
}

func TestMessageToATaskThatWaitsForAuthorisation(t *testing.T) {
	waiting := task("t", "AUTH_REQUIRED")
	// begin returns once the gateway has asked whether the task still waits.
	begin := func(t *testing.T, state string) (agent, stream, func() string) {
		a := startAgent(t, testbed.Options{})
		first, _ := a.send(newTask, of(waiting))
		first.sees(t, "1 "+waiting)
		second := later(func() string { return a.whole(wholeSend, secondTurn) })
		a.expect(getTask).Answer(200, testbed.BareTask("t", state))
		return a, first, second
	}
	t.Run("is served, and the open stream sees its turn", func(t *testing.T) {
		a, first, second := begin(t, "AUTH_REQUIRED")
		v := a.expect(wholeSend)
		a.refuses("409 TASK_BUSY", wholeSend, secondTurn) // a third must not take the turn away
		if v.Answer(200, task("t", "COMPLETED")); second() != "200 "+task("t", "COMPLETED") {
			t.Error("the message was not answered")
		}
		first.sees(t, "2 resync "+task("t", "COMPLETED"), "complete")
	})
	t.Run("leaves it followed if the agent declines", func(t *testing.T) {
		a, first, second := begin(t, "AUTH_REQUIRED")
		a.expect(wholeSend).Answer(400, "{}")
		second()
		a.expect(subscribeTo).Send(task("t", "COMPLETED"))
		first.sees(t, "2 resync "+task("t", "COMPLETED"), "complete")
	})
	t.Run("is refused if it was authorised meanwhile", func(t *testing.T) {
		a, first, second := begin(t, "WORKING")
		if got := second(); !strings.Contains(got, "TASK_BUSY") {
			t.Errorf("got %s", got)
		}
		a.expect(subscribeTo).Send(task("t", "COMPLETED"))
		first.sees(t, "2 resync "+task("t", "COMPLETED"), "complete")
	})
}
