package a2arpc

import (
	"errors"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A shape is an object whose members have the same names in 0.3 and 1.0. Only those
// that it lists are written, since a name that is free in one version may mean something in the other.
type shape struct {
	kind     string // as 0.3 tags it, if it does
	names    []string
	converts []convert
}

const maxMembers = 8

func shapeOf(kind, names string, converted map[string]convert) *shape {
	s := &shape{kind: kind, names: strings.Fields(names)}
	for _, name := range s.names {
		write, differs := converted[name]
		if !differs {
			write = keep
		}
		s.converts = append(s.converts, write)
	}
	return s
}

var (
	role = enum(map[string]string{"ROLE_USER": "user", "ROLE_AGENT": "agent"})

	state = enum(map[string]string{
		"TASK_STATE_UNSPECIFIED": "unknown", "TASK_STATE_SUBMITTED": "submitted", "TASK_STATE_WORKING": "working",
		"TASK_STATE_INPUT_REQUIRED": "input-required", "TASK_STATE_AUTH_REQUIRED": "auth-required", "TASK_STATE_COMPLETED": "completed",
		"TASK_STATE_FAILED": "failed", "TASK_STATE_CANCELED": "canceled", "TASK_STATE_REJECTED": "rejected",
	})

	message  = shapeOf("message", "messageId contextId taskId role parts metadata extensions referenceTaskIds", map[string]convert{"role": role, "parts": each(part)})
	artifact = shapeOf("", "artifactId name description parts metadata extensions", map[string]convert{"parts": each(part)})
	status   = shapeOf("", "state message timestamp", map[string]convert{"state": state, "message": message.write})

	task = shapeOf("task", "id contextId status artifacts history metadata",
		map[string]convert{"status": status.write, "artifacts": each(artifact.write), "history": each(message.write)})

	statusUpdate   = shapeOf("status-update", "taskId contextId status metadata", map[string]convert{"status": status.write})
	artifactUpdate = shapeOf("artifact-update", "taskId contextId artifact append lastChunk metadata", map[string]convert{"artifact": artifact.write})

	// payloads are what a send answers or a stream brings, by the member that holds each in 1.0.
	payloads = map[string]*shape{"task": task, "message": message, "statusUpdate": statusUpdate, "artifactUpdate": artifactUpdate}
)

func (s *shape) write(w *writer, object []byte) {
	var values [maxMembers][]byte
	w.pick(values[:], object, s.names...)
	if w.write("{"); w.older && s.kind != "" {
		w.literal("kind", `"`+s.kind+`"`)
	}
	for i, name := range s.names {
		w.member(name, values[i], s.converts[i])
	}
	if w.older && s.kind == "status-update" { // 0.3 marks the update after which its stream closes
		w.literal("final", strconv.FormatBool(a2a.StateOf(object).Phase() != a2a.Active))
	}
	w.write("}")
}

// enum passes on a value that it does not know, for its reader to refuse.
func enum(older map[string]string) convert {
	current := map[string]string{}
	for name, old := range older {
		current[old] = name
	}
	return func(w *writer, value []byte) {
		names := current
		if w.older {
			names = older
		}
		if name, known := names[string(jsonscan.Text(value))]; known {
			w.out = append(append(append(w.out, '"'), name...), '"')
		} else {
			keep(w, value)
		}
	}
}

var errNoPayload = errors.New("it is neither a task, a message nor an update")

// payload is tagged with a kind in 0.3, and wrapped in a member in 1.0.
func payload(w *writer, value []byte) {
	if w.older {
		for name, object := range jsonscan.Members(value) {
			if s := payloads[string(name)]; s != nil && string(object) != "null" {
				s.write(w, object)
				return
			}
		}
	} else {
		kind := jsonscan.Text(jsonscan.Get(value, "kind"))
		for name, s := range payloads {
			if s.kind == string(kind) {
				w.write("{")
				w.member(name, value, s.write)
				w.write("}")
				return
			}
		}
	}
	w.fail(errNoPayload)
}

// send converts the parameters of a send. Servers of 0.3 differ in whether they block by default, so it is always said.
func send(w *writer, params []byte) {
	var top, set [5][]byte
	w.pick(top[:], params, "message", "configuration", "metadata")
	w.pick(set[:], top[1], "acceptedOutputModes", "historyLength", "returnImmediately", "blocking", "pushNotificationConfig")
	w.write("{")
	w.member("message", top[0], message.write)
	w.literal("configuration", "{")
	w.member("acceptedOutputModes", set[0], keep)
	w.member("historyLength", set[1], keep)
	if w.older {
		w.literal("blocking", strconv.FormatBool(set[2] == nil || string(set[2]) == "false"))
	} else {
		w.literal("returnImmediately", strconv.FormatBool(string(set[3]) == "false"))
		w.member("taskPushNotificationConfig", set[4], keep) // to be refused, and not ignored
	}
	w.write("}")
	w.member("metadata", top[2], keep)
	w.write("}")
}
