package dispatch

import (
	"context"
	"encoding/json"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// whole adds a task's events up. Its history has the caller's messages, and the questions that they answer.
func (s store) whole(ctx context.Context, t *task, historyLength *int) (*a2a.Task, error) {
	whole := &a2a.Task{ID: a2a.TaskID(t.ID), ContextID: t.ContextID, Status: t.view(t.status), Metadata: t.seals(t.State)}
	places, question := map[string]int{}, (*a2a.Message)(nil)
	err := s.read(ctx, t, new(cursor), func(e event) bool {
		switch {
		case e.Status != nil:
			question = t.view(*e.Status).Message
		case e.Message != nil && question != nil:
			whole.History = append(whole.History, question, t.message(*e.Message, a2a.MessageRoleUser))
		case e.Message != nil:
			whole.History = append(whole.History, t.message(*e.Message, a2a.MessageRoleUser))
		case e.Artifact.Append:
			begun := whole.Artifacts[places[e.Artifact.ID]]
			begun.Parts = append(begun.Parts, parts(e.Artifact.Parts)...)
		default:
			if _, known := places[e.Artifact.ID]; !known {
				places[e.Artifact.ID], whole.Artifacts = len(whole.Artifacts), append(whole.Artifacts, nil)
			}
			whole.Artifacts[places[e.Artifact.ID]] = artifact(e.Artifact)
		}
		return true
	})
	if historyLength != nil {
		whole.History = whole.History[len(whole.History)-min(max(*historyLength, 0), len(whole.History)):]
	}
	return whole, err
}

// update returns an event as a stream has it, or nil for a message of the caller's own.
func (t *task) update(e event) a2a.Event {
	switch id := a2a.TaskID(t.ID); {
	case e.Status != nil:
		return &a2a.TaskStatusUpdateEvent{TaskID: id, ContextID: t.ContextID, Status: t.view(*e.Status), Metadata: t.seals(e.Status.State)}
	case e.Artifact != nil:
		return &a2a.TaskArtifactUpdateEvent{TaskID: id, ContextID: t.ContextID, Artifact: artifact(e.Artifact), Append: e.Artifact.Append, LastChunk: e.Artifact.LastChunk}
	}
	return nil
}

func (t *task) view(s status) a2a.TaskStatus {
	view := a2a.TaskStatus{State: s.State, Timestamp: &s.At}
	if s.Text != "" {
		view.Message = t.message(wire.Message{ID: database.Digest(t.ID, s.At.String(), s.Text), Parts: []wire.Part{{Text: s.Text}}}, a2a.MessageRoleAgent)
	}
	return view
}

func (t *task) message(m wire.Message, role a2a.MessageRole) *a2a.Message {
	view := &a2a.Message{ID: m.ID, TaskID: a2a.TaskID(t.ID), ContextID: t.ContextID, Role: role, Parts: parts(m.Parts), Metadata: metadata(m.Metadata), Extensions: m.Extensions}
	for _, id := range m.ReferenceTasks {
		view.ReferenceTasks = append(view.ReferenceTasks, a2a.TaskID(id))
	}
	return view
}

func artifact(a *wire.Artifact) *a2a.Artifact {
	return &a2a.Artifact{ID: a2a.ArtifactID(a.ID), Name: a.Name, Parts: parts(a.Parts)}
}

func parts(given []wire.Part) a2a.ContentParts {
	views := make(a2a.ContentParts, len(given))
	for i, p := range given {
		views[i] = &a2a.Part{Content: a2a.Text(p.Text), Filename: p.Filename, MediaType: p.MediaType, Metadata: metadata(p.Metadata)}
		switch {
		case p.Data != nil:
			views[i].Content = a2a.Data{Value: p.Data}
		case p.Raw != nil:
			views[i].Content = a2a.Raw(p.Raw)
		case p.URL != "":
			views[i].Content = a2a.URL(p.URL)
		}
	}
	return views
}

func metadata(given map[string]json.RawMessage) map[string]any {
	view := make(map[string]any, len(given))
	for name, value := range given {
		view[name] = value
	}
	return view
}
