package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
)

func (s *Stage) callTool(ctx context.Context) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "demo-agent", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			say("progress %.0f/%.0f: %s", n.Params.Progress, n.Params.Total, n.Params.Message)
		},
	})
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: s.Adapter + "/mcp"}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()

	params := &mcp.CallToolParams{Name: "reconcile", Arguments: map[string]string{"account": "6222 **** 0417"}}
	params.SetProgressToken("demo")
	result, err := session.CallTool(ctx, params)
	if err != nil {
		return err
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok && !result.IsError {
			say("result: %s", text.Text)
			return nil
		}
	}
	return errors.New("the tool gave no result")
}

const loanRequest = "Draft a loan offer."

func (s *Stage) streamTask(ctx context.Context) error {
	return s.askForLoan(ctx, http.DefaultClient, loanRequest, nil)
}

func (s *Stage) resumeTask(ctx context.Context) error {
	var restarted bool
	err := s.askForLoan(ctx, http.DefaultClient, loanRequest+" "+samplebank.Slowly, func() error {
		say("(the gateway restarts; the next task event is the resync, which declares the gap)")
		restarted = true
		return s.RestartGateway()
	})
	if err == nil && !restarted {
		return errors.New("the task ended before the gateway was restarted")
	}
	return err
}

// askForLoan returns nil only if the task was seen to complete.
func (s *Stage) askForLoan(ctx context.Context, httpClient *http.Client, text string, onWorking func() error) error {
	card, err := agentcard.DefaultResolver.Resolve(ctx, s.Adapter)
	if err != nil {
		return err
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithRESTTransport(httpClient))
	if err != nil {
		return err
	}
	var state a2a.TaskState
	request := &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))}
	for event, err := range client.SendStreamingMessage(ctx, request) {
		switch event := event.(type) {
		case *a2a.Task:
			state = event.Status.State
			say("task: %s", state)
		case *a2a.TaskStatusUpdateEvent:
			state = event.Status.State
			say("status: %s", state)
			if state == a2a.TaskStateWorking && onWorking != nil {
				err = onWorking()
			}
		case *a2a.TaskArtifactUpdateEvent:
			say("artifact: %s", event.Artifact.Parts[0].Text())
		}
		if err != nil {
			return err
		}
	}
	if state != a2a.TaskStateCompleted {
		return fmt.Errorf("the stream ended quietly in state %s", state)
	}
	return nil
}
