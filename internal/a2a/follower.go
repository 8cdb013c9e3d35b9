package a2a

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// Follow implements call.Protocol. A stream is complete with a lone message, or
// in a terminal or interrupted state.
func (Protocol) Follow(call.Operation) call.Follower { return new(follower) }

type follower struct {
	stage   call.Stage
	started bool
}

func (f *follower) Stage() call.Stage { return f.stage }

func (f *follower) Observe(data []byte) {
	stage := f.stage
	for name, value := range jsonscan.Members(data) {
		switch string(name) {
		case "message":
			if !f.started {
				stage = call.Finished
			}
		case "task":
			stage = stageOf(value, call.Finished)
		case "statusUpdate":
			stage = stageOf(value, call.Finishing) // a closing snapshot may follow
		case "artifactUpdate", "error":
			if stage == call.MayEnd { // the task has moved on from its interruption
				stage = call.Running
			}
		}
	}
	f.started = true
	if stage != f.stage && json.Valid(data) {
		f.stage = stage
	}
}

func stageOf(holder []byte, ifTerminal call.Stage) call.Stage {
	switch string(jsonscan.Text(jsonscan.Get(holder, "status", "state"))) {
	case "TASK_STATE_COMPLETED", "TASK_STATE_FAILED", "TASK_STATE_CANCELED", "TASK_STATE_REJECTED":
		return ifTerminal
	case "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED":
		// Not the end yet: a later turn starts with a snapshot in this state,
		// and a task may be authorised out of band and go on.
		return call.MayEnd
	}
	return call.Running
}
