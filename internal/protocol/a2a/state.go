package a2a

import "github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"

// A State is a task's. The zero State is none at all, or A2A's UNSPECIFIED.
type State int

// The states.
const (
	Submitted State = iota + 1
	Working
	InputRequired
	AuthRequired
	Completed
	Failed
	Canceled
	Rejected
	// Undefined is any other value. A client may read it as one of the above, as protobuf does a number.
	Undefined
)

var stateNames = [...]string{"UNSPECIFIED", "SUBMITTED", "WORKING", "INPUT_REQUIRED", "AUTH_REQUIRED", "COMPLETED", "FAILED", "CANCELED", "REJECTED", "undefined"}

func (s State) String() string { return stateNames[s] }

// StateOf returns the state of a whole task.
func StateOf(task []byte) State { return stateIn(jsonscan.Get(task, "status")) }

func stateIn(status []byte) State {
	const prefix = "TASK_STATE_"
	value := jsonscan.Present(status, "state")
	if value == nil {
		return 0
	}
	if name := jsonscan.Text(value); len(name) > len(prefix) && string(name[:len(prefix)]) == prefix {
		for s := range Undefined {
			if string(name[len(prefix):]) == stateNames[s] {
				return s
			}
		}
	}
	return Undefined
}

// Phase returns what a stated state means for the task's stream.
func (s State) Phase() Phase {
	switch s {
	case Completed, Failed, Canceled, Rejected:
		return Terminal
	case InputRequired:
		return NeedsInput
	}
	return Active
}

// MayBecome reports whether a task can be seen in one state and then in the next.
// Agents may submit an interrupted task afresh with its next message.
func (s State) MayBecome(next State) bool {
	if s.Phase() == Terminal {
		return next == s
	}
	return next != Undefined && (s != Working || next != Submitted)
}
