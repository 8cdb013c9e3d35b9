package parsers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// An a2aReading is what the gateway authorises, or what a server is about to do.
type a2aReading struct {
	name, tenant, task, context, message string
	tasks, urls                          []string
	returnsEarly, pushes                 bool
}

func (r a2aReading) String() string {
	return fmt.Sprintf("%q %q %q %t %t", []string{r.name, r.tenant, r.task, r.context, r.message}, r.tasks, r.urls, r.returnsEarly, r.pushes)
}

// A witness notes what the official server asks of it.
type witness struct {
	a2asrv.RequestHandler // is nil, so that any other operation panics
	saw                   *a2aReading
}

func (w *witness) sent(name string, r *sdk.SendMessageRequest) {
	w.saw = &a2aReading{name: name, tenant: r.Tenant}
	if c := r.Config; c != nil {
		w.saw.returnsEarly, w.saw.pushes = c.ReturnImmediately, c.PushConfig != nil
	}
	if m := r.Message; m != nil {
		w.saw.task, w.saw.context, w.saw.message = string(m.TaskID), m.ContextID, m.ID
		for _, id := range m.ReferenceTasks {
			w.saw.tasks = append(w.saw.tasks, string(id))
		}
		for _, part := range m.Parts {
			if part != nil && part.URL() != "" {
				w.saw.urls = append(w.saw.urls, string(part.URL()))
			}
		}
	}
}

func (w *witness) asked(name, tenant string, task sdk.TaskID) error {
	w.saw = &a2aReading{name: name, tenant: tenant, task: string(task)}
	return sdk.ErrTaskNotFound
}

func noEvents(func(sdk.Event, error) bool) {}

func (w *witness) SendMessage(_ context.Context, r *sdk.SendMessageRequest) (sdk.SendMessageResult, error) {
	w.sent(a2a.SendMessage, r)
	return nil, sdk.ErrTaskNotFound
}

func (w *witness) SendStreamingMessage(_ context.Context, r *sdk.SendMessageRequest) iter.Seq2[sdk.Event, error] {
	w.sent(a2a.SendStreamingMessage, r)
	return noEvents
}

func (w *witness) SubscribeToTask(_ context.Context, r *sdk.SubscribeToTaskRequest) iter.Seq2[sdk.Event, error] {
	_ = w.asked(a2a.SubscribeToTask, r.Tenant, r.ID)
	return noEvents
}

func (w *witness) GetTask(_ context.Context, r *sdk.GetTaskRequest) (*sdk.Task, error) {
	return nil, w.asked(a2a.GetTask, r.Tenant, r.ID)
}

func (w *witness) CancelTask(_ context.Context, r *sdk.CancelTaskRequest) (*sdk.Task, error) {
	return nil, w.asked(a2a.CancelTask, r.Tenant, r.ID)
}

func (w *witness) ListTasks(_ context.Context, r *sdk.ListTasksRequest) (*sdk.ListTasksResponse, error) {
	return nil, w.asked(a2a.ListTasks, r.Tenant, "")
}

func (w *witness) GetExtendedAgentCard(_ context.Context, r *sdk.GetExtendedAgentCardRequest) (*sdk.AgentCard, error) {
	return nil, w.asked(a2a.GetExtendedAgentCard, r.Tenant, "")
}

func FuzzA2ARequest(f *testing.F) {
	send := `{"tenant":"acme","message":{"messageId":"m","taskId":"t","contextId":"c","role":"ROLE_USER","referenceTaskIds":["r"],` +
		`"parts":[{"text":"hi"},{"url":"https://files.example/a"}]},"configuration":{"returnImmediately":true,"taskPushNotificationConfig":null}}`
	f.Add(true, "/message:send", []byte(send))
	f.Add(true, "/acme/message:stream?A2A-Version=1.0", []byte(send))
	f.Add(true, "/message:send", []byte(`{"message":{"taſkId":"t","parts":[]}}`))
	f.Add(true, "/acme/tasks/t%201:cancel", []byte(`{"id":"t 1"}`))
	for _, target := range []string{"/tasks/t?historyLength=1", "/acme/tasks/t:subscribe", "/acme/tasks?pageSize=2&tenant=acme", "/extendedAgentCard"} {
		f.Add(false, target, []byte{})
	}
	routes, server := call.Routes{{Path: "/", Protocol: a2a.Protocol{}}}, new(witness)
	handlers := []http.Handler{a2asrv.NewRESTHandler(server), a2asrv.NewTenantRESTHandler("/{*}", server)}
	f.Fuzz(func(t *testing.T, post bool, target string, body []byte) {
		escaped, _, _ := strings.Cut(target, "?")
		if !isTarget.MatchString(target) || evasivePath.MatchString(escaped) { // which FuzzRequestBase shows to be refused
			return
		}
		route, path := routes.Match(target)
		method := map[bool]string{false: http.MethodGet, true: http.MethodPost}[post]
		op, fault := route.Protocol.Decode(call.Request{Method: method, Path: path, Target: target, Header: map[string]string{a2a.VersionHeader: a2a.Version}, Body: body})
		if fault != nil {
			if answer := route.Protocol.ErrorBody(op, fault); !hasOneReading(answer) {
				t.Fatalf("the refusal is %s", answer)
			}
			return
		}
		if len(body) > 0 && !hasOneReading(body) {
			t.Fatal("the body is accepted, and has no single reading")
		}
		want := a2aReading{op.Name, op.Tenant, op.Resource, op.Context, op.MessageID, op.Tasks,
			slices.DeleteFunc(op.URLs, func(url string) bool { return url == "" }), op.ReturnsEarly, false}
		for _, handler := range handlers {
			server.saw = nil
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(op.Method, target, bytes.NewReader(body)))
			if server.saw == nil || !a2a.ValidTenant(server.saw.tenant) && server.saw.tenant != "" { // it has no such tenant
				continue
			}
			if server.saw.tenant == "" && !strings.HasPrefix(path, "/"+op.Tenant+"/") { // docs/operators/a2a.md has such a server refuse it
				server.saw.tenant = op.Tenant
			}
			if server.saw.task != "" {
				server.saw.tasks = append(server.saw.tasks, server.saw.task)
			}
			if got, want := server.saw.String(), want.String(); got != want {
				t.Fatalf("the server reads %s, and the gateway %s", got, want)
			}
		}
	})
}

// An eventReading is what decides who gets an event, and whether it ends a stream.
type eventReading struct {
	kind                 a2a.Kind
	task, context, state string
}

func sdkReading(data []byte) (_ eventReading, artifacts int, ok bool) {
	var response sdk.StreamResponse
	if json.Unmarshal(data, &response) != nil || response.Event == nil {
		return eventReading{}, 0, false
	}
	info := response.TaskInfo()
	read, state := eventReading{kind: a2a.Message, task: string(info.TaskID), context: info.ContextID}, sdk.TaskStateUnspecified
	switch event := response.Event.(type) {
	case *sdk.Task:
		read.kind, state, artifacts = a2a.Snapshot, event.Status.State, len(event.Artifacts)
	case *sdk.TaskStatusUpdateEvent:
		read.kind, state = a2a.StatusUpdate, event.Status.State
	case *sdk.TaskArtifactUpdateEvent:
		read.kind, artifacts = a2a.ArtifactUpdate, 1
	}
	read.state = a2a.Undefined.String()
	for s := range a2a.Undefined {
		if state.String() == "TASK_STATE_"+s.String() {
			read.state = s.String()
		}
	}
	return read, artifacts, true
}

func FuzzA2AEvent(f *testing.F) {
	for _, seed := range []string{
		`{"task":{"id":"t","contextId":"c","status":{"state":"TASK_STATE_WORKING"},"artifacts":[{"artifactId":"a","parts":[{"text":"x"}]}]},"message":null}`,
		`{"statusUpdate":{"taskId":"t","contextId":"c","status":{"state":"TASK_STATE_COMPLETED","message":{"messageId":"m"}},"metadata":{"k":1}}}`,
		`{"artifactUpdate":{"taskId":"t","contextId":"c","append":true,"artifact":{"artifactId":"a","parts":[{"text":"y"}]}}}`,
		`{"message":{"messageId":"m","taskId":"\u0074","role":"ROLE_AGENT","parts":[{"text":"hi"}]}}`,
		`{"error":{"code":500}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		event, err := a2a.ReadEvent(data)
		if err != nil || !utf8.Valid(data) { // which neither a stream nor AsEvent passes on
			return
		}
		got := eventReading{event.Kind, string(event.Task), string(event.Context), event.State.String()}
		want, _, ok := sdkReading(data)
		if event.State == a2a.Undefined { // to which no task may pass
			want.state = got.state
		}
		if ok && got != want {
			t.Fatalf("the gateway reads %+v, and a client %+v", got, want)
		}
		if _, artifacts, _ := sdkReading(a2a.WithoutArtifacts(data)); artifacts > 0 {
			t.Fatalf("a client finds artifacts in %s", a2a.WithoutArtifacts(data))
		}

		var fold a2a.Fold
		for _, data := range [][]byte{[]byte(`{"task":{"id":"t","artifacts":[{"artifactId":"a","parts":[]}]}}`), data, data} {
			if err := fold.Add(data); err != nil {
				t.Fatal(err)
			}
		}
		if folded, err := a2a.ReadEvent(fold.Event()); err != nil || folded.Kind != a2a.Snapshot || folded.State != event.State {
			t.Fatalf("the task adds up to %s: %v", fold.Event(), err)
		}
	})
}
