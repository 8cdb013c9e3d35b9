package a2a

import (
	"encoding/json"
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// WithoutArtifacts takes them out of a task, or out of an event or answer that holds one.
// It returns nil for what is an artifact, or is not understood.
func WithoutArtifacts(data []byte) []byte {
	switch event, err := ReadEvent(data); {
	case err != nil, event.Kind == ArtifactUpdate:
		return nil
	case event.Kind == Snapshot:
		return jsonscan.Rewrite(data, func(name, value []byte) []byte {
			if string(name) == "task" {
				return jsonscan.Without(value, "artifacts")
			}
			return value
		})
	case event.Kind != Other:
		return data
	case jsonscan.Get(data, "status") != nil:
		return jsonscan.Without(data, "artifacts")
	}
	return nil
}

// ArtifactUpdates returns a snapshot's artifacts as the data of events, each of which brings one whole.
func (e *Event) ArtifactUpdates() (updates [][]byte) {
	for _, artifact := range items(jsonscan.Get(e.object, "artifacts")) {
		update := object{"taskId": jsonscan.Encode(string(e.Task)), "contextId": jsonscan.Encode(string(e.Context)), "artifact": artifact}
		updates = append(updates, jsonscan.Encode(map[string]object{"artifactUpdate": update}))
	}
	return updates
}

// OnlyCompletedArtifacts takes the artifacts out of each task in a whole answer that is not COMPLETED.
func OnlyCompletedArtifacts(operation string, body []byte) ([]byte, error) {
	if !json.Valid(body) {
		return nil, errors.New("the answer is not JSON")
	}
	switch operation {
	case GetTask, CancelTask:
		return unlessCompleted(body), nil
	case ListTasks:
		page, err := ReadPage(body)
		for i, task := range page.Tasks {
			page.Tasks[i] = unlessCompleted(task)
		}
		return page.JSON(), err
	}
	switch e, err := ReadEvent(body); {
	case err != nil, e.Kind == Other, e.Kind == ArtifactUpdate:
		return nil, errors.New("the answer is neither a task nor a message")
	case e.State == Completed:
		return body, nil
	}
	return WithoutArtifacts(body), nil
}

func unlessCompleted(task []byte) []byte {
	if StateOf(task) == Completed {
		return task
	}
	return jsonscan.Without(task, "artifacts")
}

// OnlyState reduces a task to its ID and its state.
func OnlyState(task []byte) []byte {
	if !json.Valid(task) {
		return nil
	}
	text := func(path ...string) string { return jsonscan.TextAt(task, path...) }
	return call.Object{"id": text("id"), "contextId": text("contextId"), "status": call.Object{"state": text("status", "state")}}.JSON()
}

// Stopped reports whether a task has ended short of completing, and whether it has ended at all.
func Stopped(task []byte) (stopped, ended bool) {
	state := StateOf(task)
	ended = state.Phase() == Terminal
	return ended && state != Completed, ended
}
