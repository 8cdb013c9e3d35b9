package fuzz

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	submitted     = "TASK_STATE_SUBMITTED"
	working       = "TASK_STATE_WORKING"
	inputRequired = "TASK_STATE_INPUT_REQUIRED"
	completed     = "TASK_STATE_COMPLETED"
)

type object = map[string]any

func encode(value any) string { return string(testkit.Must(json.Marshal(value))) }

// A step is an event that the agent emitted, and the task as that left it.
type step struct{ event, whole, state string }

func (s step) rests() bool { return s.state == inputRequired || s.state == completed }

// A script is the truth about one task. Its steps count from 1, and each puts
// its number in its event and in the whole task, so no two are alike.
type script struct {
	id    string
	steps []step

	state           string
	stated, started int // the latest status, and the latest snapshot
	parts           []object
}

func newScript(id string) *script { return &script{id: id, state: submitted} }

func (s *script) latest() step { return s.steps[len(s.steps)-1] }

func (s *script) emitSnapshot() {
	s.started = len(s.steps) + 1
	s.emit("task", s.task())
}

func (s *script) emitStatus(state string) {
	s.state, s.stated = state, len(s.steps)+1
	s.emit("statusUpdate", object{"taskId": s.id, "status": s.status()})
}

func (s *script) emitChunk() {
	part := object{"text": strconv.Itoa(len(s.steps) + 1)}
	s.parts = append(s.parts, part)
	s.emit("artifactUpdate", object{"taskId": s.id, "append": true, "artifact": artifact(part)})
}

func (s *script) emit(kind string, value object) {
	s.steps = append(s.steps, step{encode(object{kind: value}), encode(object{"task": s.task()}), s.state})
}

func (s *script) task() object {
	task := object{"id": s.id, "contextId": "c-" + s.id, "status": s.status(), "metadata": object{"step": s.started}}
	if s.parts != nil {
		task["artifacts"] = []object{artifact(s.parts...)}
	}
	return task
}

func (s *script) status() object {
	return object{"state": s.state, "timestamp": time.Unix(int64(s.stated), 0).UTC()}
}

func artifact(parts ...object) object { return object{"artifactId": "a", "parts": parts} }
