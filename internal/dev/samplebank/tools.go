package samplebank

import (
	"context"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type account struct {
	Account string `json:"account" jsonschema:"the account number"`
}

func toolServer(departments ...func(*mcp.Server)) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "sample-bank", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "reconcile", Description: "Reconcile an account, reporting progress."}, reconcile)
	for _, add := range departments {
		add(server)
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
}

func reconcile(ctx context.Context, request *mcp.CallToolRequest, in account) (*mcp.CallToolResult, any, error) {
	stages := []string{"fetching entries", "matching invoices", "totalling"}
	for i, stage := range stages {
		if token := request.Params.GetProgressToken(); token != nil {
			progress := &mcp.ProgressNotificationParams{ProgressToken: token, Message: stage, Progress: float64(i + 1), Total: float64(len(stages))}
			if err := request.Session.NotifyProgress(ctx, progress); err != nil {
				return nil, nil, err
			}
		}
		time.Sleep(step)
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "account " + in.Account + " balances at CNY 33450.00"}}}, nil, nil
}
