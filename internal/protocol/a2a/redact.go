package a2a

import (
	"encoding/json"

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
