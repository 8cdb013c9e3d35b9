package adapter_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// bothWays runs a test through the local endpoint in plaintext, and through
// the RoundTripper with encryption.
func bothWays(t *testing.T, test func(t *testing.T, url string, client *http.Client)) {
	t.Run("endpoint", func(t *testing.T) { test(t, startBank(t, false).url, new(http.Client)) })
	t.Run("RoundTripper", func(t *testing.T) { test(t, "https://bank.invalid", &http.Client{Transport: startBank(t, true)}) })
}

func startBank(t *testing.T, encrypt bool, changes ...func(*adapter.Config)) *partner {
	return start(t, samplebank.Handler("http://inside.invalid").ServeHTTP, testbed.Options{Encrypt: encrypt}, changes...)
}

func connect(t *testing.T, url string, client *http.Client, options *mcp.ClientOptions) *mcp.ClientSession {
	transport := &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: client}
	session := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(t.Context(), transport, nil))
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func reconcile(ctx context.Context, session *mcp.ClientSession) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: "reconcile", Arguments: map[string]string{"account": "华东"}}
	params.SetProgressToken(1)
	return session.CallTool(ctx, params)
}

func TestOfficialMCPClient(t *testing.T) {
	bothWays(t, func(t *testing.T, url string, client *http.Client) {
		var progress atomic.Int64
		session := connect(t, url, client, &mcp.ClientOptions{
			ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progress.Add(1) },
		})
		if tools := testkit.Must(session.ListTools(t.Context(), nil)).Tools; !slices.ContainsFunc(tools, func(tool *mcp.Tool) bool { return tool.Name == "reconcile" }) {
			t.Errorf("reconcile is not among %d tools", len(tools))
		}
		if text := testkit.Must(reconcile(t.Context(), session)).Content[0].(*mcp.TextContent).Text; !strings.Contains(text, "华东") {
			t.Errorf("got %q", text)
		}
		testkit.Eventually(t, "all progress is reported", func() bool { return progress.Load() == 3 })
	})
}

func TestOfficialMCPClientSeesAFailedCheckAndSurvives(t *testing.T) {
	session := connect(t, startBank(t, false, replacing("33450", "99999")).url, nil, nil)
	if result, err := reconcile(t.Context(), session); err == nil || !strings.Contains(err.Error(), "broken_chain") {
		t.Errorf("got %+v, %v", result, err)
	}
	if _, err := session.ListTools(t.Context(), nil); err != nil {
		t.Errorf("afterwards: %v", err)
	}
}

func TestOfficialA2AClient(t *testing.T) {
	bothWays(t, func(t *testing.T, url string, httpClient *http.Client) {
		ctx := t.Context()
		card := testkit.Must(agentcard.NewResolver(httpClient).Resolve(ctx, url))
		client := testkit.Must(a2aclient.NewFromCard(ctx, card, a2aclient.WithRESTTransport(httpClient)))
		message := func() *a2a.SendMessageRequest {
			return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("a loan"))}
		}

		var states []a2a.TaskState
		var id a2a.TaskID
		for event, err := range client.SendStreamingMessage(ctx, message()) {
			if update, ok := testkit.Must(event, err).(*a2a.TaskStatusUpdateEvent); ok {
				id, states = update.TaskID, append(states, update.Status.State)
			}
		}
		if !slices.Equal(states, []a2a.TaskState{a2a.TaskStateWorking, a2a.TaskStateCompleted}) {
			t.Errorf("streamed %v", states)
		}
		if task := testkit.Must(client.GetTask(ctx, &a2a.GetTaskRequest{ID: id})); len(task.Artifacts) != 1 {
			t.Errorf("got %+v", task)
		}
		if task := testkit.Must(client.SendMessage(ctx, message())).(*a2a.Task); task.Status.State != a2a.TaskStateCompleted {
			t.Errorf("got %+v", task)
		}
		if _, err := client.GetTask(ctx, &a2a.GetTaskRequest{ID: "unknown"}); !errors.Is(err, a2a.ErrTaskNotFound) {
			t.Errorf("an unknown task: %v", err)
		}
		pushing := message()
		pushing.Config = &a2a.SendMessageConfig{PushConfig: &a2a.PushConfig{URL: "http://127.0.0.1:1/hook"}}
		if _, err := client.SendMessage(ctx, pushing); !errors.Is(err, a2a.ErrPushNotificationNotSupported) {
			t.Errorf("a webhook: %v", err)
		}
	})
}
