package samplebank

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

func agentCard(url string) *a2a.AgentCard {
	return &a2a.AgentCard{
		Name:                "Sample loan officer",
		Description:         "Drafts loan offers for people to approve.",
		Version:             "1",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface(url, a2a.TransportProtocolHTTPJSON)},
		DefaultInputModes:   []string{"text/plain"},
		DefaultOutputModes:  []string{"text/plain"},
		Capabilities:        a2a.AgentCapabilities{Streaming: true},
		Skills:              []a2a.AgentSkill{{ID: "draft", Name: "Draft an offer", Description: "Drafts a loan offer.", Tags: []string{"loans"}}},
	}
}

// Slowly ends a message whose task is to last for a second.
const Slowly = "Take your time."

type loanOfficer struct{}

func (loanOfficer) Execute(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		pace := step
		if parts := task.Message.Parts; len(parts) > 0 && strings.HasSuffix(parts[0].Text(), Slowly) {
			pace = 250 * time.Millisecond
		}
		for _, event := range []a2a.Event{
			a2a.NewSubmittedTask(task, task.Message),
			a2a.NewStatusUpdateEvent(task, a2a.TaskStateWorking, nil),
			a2a.NewArtifactEvent(task, a2a.NewTextPart("draft offer: CNY 500000 at 3.45%")),
			a2a.NewStatusUpdateEvent(task, a2a.TaskStateCompleted, nil),
		} {
			time.Sleep(pace)
			if !yield(event, nil) {
				return
			}
		}
	}
}

func (loanOfficer) Cancel(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCanceled, nil), nil)
	}
}
