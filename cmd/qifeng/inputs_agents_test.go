package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// sending returns the body of a send, for a task if one is given.
func sending(text, task string) string {
	if task != "" {
		task = fmt.Sprintf(`,"taskId":%q`, task)
	}
	return fmt.Sprintf(`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]%s}}`, rand.Text(), text, task)
}

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
}

// namedTasks is an agent whose tasks have the text of their first message as ID. They wait until they get a second.
type namedTasks struct{ a2asrv.RequestHandler }

func (namedTasks) task(id a2a.TaskID, state a2a.TaskState) *a2a.Task {
	if strings.HasPrefix(string(id), "sign-in") && state == a2a.TaskStateInputRequired {
		state = a2a.TaskStateAuthRequired
	}
	return &a2a.Task{ID: id, ContextID: "c", Status: a2a.TaskStatus{State: state}}
}

func (n namedTasks) SendMessage(_ context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	if r.Message.TaskID != "" {
		return n.task(r.Message.TaskID, a2a.TaskStateCompleted), nil
	}
	return n.task(a2a.TaskID(r.Message.Parts[0].Text()), a2a.TaskStateInputRequired), nil
}

func (n namedTasks) GetTask(_ context.Context, r *a2a.GetTaskRequest) (*a2a.Task, error) {
	return n.task(r.ID, a2a.TaskStateInputRequired), nil
}

func (n namedTasks) CancelTask(_ context.Context, r *a2a.CancelTaskRequest) (*a2a.Task, error) {
	return n.task(r.ID, a2a.TaskStateCanceled), nil
}

func (namedTasks) SubscribeToTask(context.Context, *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) { yield(nil, a2a.ErrUnsupportedOperation) }
}

// streamingAgent offers JSON-RPC alone, and answers with these results. TASK-ID in them is a new ID for each call.
func streamingAgent(base, version string, results ...string) http.Handler {
	return testbed.RPCAgent{
		Card: testbed.CardOffering("JSONRPC " + version + " http://agent.invalid" + base + "/"), CardPath: base + call.CardPath, Path: base + "/",
		Results: func(string, []byte) []string {
			return strings.Split(strings.ReplaceAll(strings.Join(results, "\n"), "TASK-ID", rand.Text()), "\n")
		},
	}
}

func TestAgentsAsTheyAreDeployed(t *testing.T) {
	t.Parallel()
	upstream := http.NewServeMux()
	s := initialise(t, upstream)
	s.edit("gateway.yaml", `/a2a/"`, `/agents/loans/"`)
	for base, binding := range map[string]string{"/agents/loans": "HTTP+JSON", "/agents/cards": "JSONRPC"} {
		handler := map[string]http.Handler{"HTTP+JSON": a2asrv.NewRESTHandler(namedTasks{}), "JSONRPC": a2asrv.NewJSONRPCHandler(namedTasks{})}[binding]
		card := strings.Replace(testbed.CardOffering(binding+" 1.0 http://agent.invalid"+base), `"agent"`, `"`+base+`"`, 1)
		upstream.Handle(base+"/", http.StripPrefix(base, handler)) // which redirects the URL in the card
		upstream.Handle(base+call.CardPath, answering(200, card))
	}
	s.addRoute("/cards/", "a2a", "/agents/cards/")
	upstream.Handle("/current/", streamingAgent("/current", "1.0",
		testbed.Task("TASK-ID", "SUBMITTED"), testbed.Status("TASK-ID", "WORKING"), testbed.Status("TASK-ID", "COMPLETED")))
	s.addRoute("/current/", "a2a", "/current/")
	upstream.Handle("/older/", streamingAgent("/older", "0.3",
		`{"kind":"task","id":"TASK-ID","contextId":"c","status":{"state":"submitted"}}`,
		`{"kind":"status-update","taskId":"TASK-ID","contextId":"c","status":{"state":"working"},"final":false}`,
		`{"kind":"status-update","taskId":"TASK-ID","contextId":"c","status":{"state":"completed"},"final":true}`))
	s.addRoute("/older/", "a2a", "/older/")
	colleague := s.addColleague()
	s.serve()
	s.serveAdapter()
	ask := func(method, target, body string) string { return s.ask(method, target, body, "A2A-Version", "1.0") }

	t.Run("a card under the agent's path is found", func(t *testing.T) {
		for folder, agent := range map[string]string{"": "loans", "/a2a": "loans", "/cards": "cards"} {
			has(t, ask("GET", folder+call.CardPath, ""), "200 ", `"name":"/agents/`+agent+`"`, s.adapter)
		}
	})
	t.Run("every task that is handed out can be reached", func(t *testing.T) {
		for _, route := range []string{"/a2a/", "/cards/"} {
			for _, id := range []string{"urn:uuid:7d1c", "loans/7", "a;b", "a?b#c", "50%", "a b+c", `a\b`, "..", "-", "v1.2", "tasks"} {
				named, path := fmt.Sprintf(`"id":%q`, id), route+"tasks/"+strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
				has(t, ask("POST", route+"message:send", sending(id, "")), named)
				for _, verb := range []struct{ method, suffix, rpc, state string }{
					{"GET", "", "GetTask", "INPUT_REQUIRED"}, {"POST", ":subscribe", "SubscribeToTask", "INPUT_REQUIRED"},
				} {
					has(t, ask(verb.method, path+verb.suffix, ""), named, verb.state)
					has(t, ask("POST", route, rpc(verb.rpc, "{"+named+"}")), named, verb.state)
				}
				has(t, ask("POST", path+":cancel", ""), named, "CANCELED")
			}
			has(t, ask("POST", route+"message:send", sending("urn:uuid:8e2d", "")), "200 ")
			has(t, ask("GET", route+"tasks/urn:uuid:8e2d", ""), `"id":"urn:uuid:8e2d"`)
			has(t, ask("POST", route+"tasks/urn:uuid:8e2d:subscribe", ""), `"id":"urn:uuid:8e2d"`)
			has(t, ask("POST", route, rpc("CancelTask", `{"id":"urn:uuid:8e2d"}`)), `"id":"urn:uuid:8e2d"`, "CANCELED")
		}
	})
	t.Run("an ID that cannot be sealed is explained", func(t *testing.T) {
		for _, id := range []string{"贷款-7", strings.Repeat("7", 513)} {
			has(t, ask("POST", "/a2a/message:send", sending(id, "")), "502 ", "from 1 to 512 printable ASCII characters")
		}
	})
	t.Run("a task that waits for authorisation takes a message", func(t *testing.T) {
		for _, route := range []string{"/a2a/", "/cards/"} {
			has(t, ask("POST", route+"message:send", sending("sign-in", "")), "AUTH_REQUIRED")
			has(t, ask("POST", route+"message:send", sending("done", "sign-in")), "200 ", "COMPLETED")
		}
	})
	t.Run("a messageId that is used again is a retry, or is named as the mistake", func(t *testing.T) {
		first := sending("once", "")
		has(t, ask("POST", "/a2a/message:send", first), `"id":"once"`)
		has(t, ask("POST", "/a2a/message:send", first), `"id":"once"`)
		has(t, ask("POST", "/a2a/message:send", strings.Replace(first, "once", "twice", 1)), "409 ", "give each message a messageId of its own")
	})
	t.Run("a patch version is served", func(t *testing.T) {
		has(t, s.ask("POST", "/a2a/message:send", sending("patched", ""), "A2A-Version", "1.0.0"), "200 ", `"id":"patched"`)
		has(t, s.ask("GET", "/a2a/tasks/patched?A2A-Version=1.0.1", ""), "200 ", `"id":"patched"`)
		has(t, s.ask("POST", "/a2a/", rpc("GetTask", `{"id":"patched"}`), "A2A-Version", "1.0.0"), `"id":"patched"`)
		has(t, s.ask("POST", "/a2a/", rpc("tasks/get", `{"id":"patched"}`), "A2A-Version", "0.3.0"), `"id":"patched"`, "input-required")
	})
	t.Run("a client that cannot be served is told what would work", func(t *testing.T) {
		const wouldWork = "use HTTP+JSON with A2A-Version: 1.0, or through the adapter, JSON-RPC of A2A 1.0 or 0.3"
		has(t, s.ask("POST", "/a2a/message:send", sending("a", ""), "A2A-Version", "2.0"), "400 ", "2.0", wouldWork)
		has(t, s.ask("POST", "/a2a/v1/message:send", sending("a", "")), "0.3", wouldWork)
		has(t, s.ask("POST", "/a2a/", rpc("tasks/send", "{}")), "0.3", wouldWork)
	})
	t.Run("resuming and ownership are alike over JSON-RPC", func(t *testing.T) {
		for _, route := range []string{"/current/", "/older/"} {
			for send, subscribe := range map[string]string{
				rpc("SendStreamingMessage", sending("a loan", "")): "SubscribeToTask",
				rpc("message/stream", `{"message":{"kind":"message","messageId":"m","role":"user","parts":[{"kind":"text","text":"a loan"}]}}`): "tasks/resubscribe",
			} {
				first, rest, _ := strings.Cut(s.ask("POST", route, send), "\n\n")
				found := regexp.MustCompile(`(?s)id: (\S+).*"id":"(\w{26})"`).FindStringSubmatch(first)
				if found == nil || strings.Count(rest, "data: ") != 2 {
					t.Fatalf("%s gave %s, and then %s", route, first, rest)
				}
				has(t, s.ask("POST", route, rpc(subscribe, `{"id":"`+found[2]+`"}`), "Last-Event-ID", found[1]), "200 "+rest)
				has(t, answerOf(s.send(testbed.Sign(colleague, "POST", route+"tasks/"+found[2]+":subscribe", "", "A2A-Version", "1.0"))), "404 ", "TASK_NOT_FOUND")
			}
		}
	})
}
