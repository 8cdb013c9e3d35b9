package guard

import (
	"bytes"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// inspectTasks is for an answer, which may catch a task in the middle of a number. What it may show
// of a task's numbers depends on what the task's streams may have shown, so it reads the history of a task that has any.
func (in *inspector) inspectTasks(body []byte, past Past, found *findings) error {
	tasks := slices.AppendSeq([][]byte{body, jsonscan.Get(body, "task")}, jsonscan.Elements(jsonscan.Get(body, "tasks")))
	tasks = slices.DeleteFunc(tasks, func(task []byte) bool { return jsonscan.Get(task, "id") == nil })
	inspect := func() {
		found.reset()
		in.work.grant(body)
		for _, task := range tasks {
			(&artifacts{in: in, whole: true}).takeTask(body, task, found)
		}
		in.inspect(body, found)
	}
	if inspect(); len(found.edits) == 0 || found.action >= Withhold || past == nil {
		return nil
	}
	in.detector.disclosure = disclosure{}
	for _, task := range tasks {
		from := cap(body) - cap(task) // task is a part of body
		if slices.ContainsFunc(found.edits, func(e edit) bool { return from <= e.from && e.from < from+len(task) }) {
			if err := (&artifacts{in: in, past: past}).recall(&envelope.Event{TaskID: jsonscan.Text(jsonscan.Get(task, "id"))}); err != nil {
				return err
			}
		}
	}
	if len(in.detector.starts) > 0 {
		inspect()
	}
	return nil
}

// takeTask does not keep a whole task waiting, since it does not say which artifacts may go on.
func (a *artifacts) takeTask(data, task []byte, found *findings) {
	if a.takeMessages(data, task, found); a2a.StateOf(task) == a2a.Completed {
		return
	}
	for artifact := range jsonscan.Elements(jsonscan.Get(task, "artifacts")) {
		if t := a.takeChunk(data, artifact, false, false, found); t != nil {
			t.hurry(&a.in.detector)
		}
	}
}

// takeMessages follows the agent's status messages, which a task keeps in its history.
func (a *artifacts) takeMessages(data, task []byte, found *findings) {
	state, latest := a2a.StateOf(task), jsonscan.Get(task, "status", "message")
	var t *thread
	take := func(message []byte) {
		isLatest, isUsers := bytes.Equal(message, latest), string(jsonscan.Get(message, "role")) == `"ROLE_USER"`
		if t = a.takeChunk(data, message, true, isUsers || isLatest && state.Phase() != a2a.Active, found); t != nil && isLatest {
			t.hurry(&a.in.detector)
		}
	}
	for message := range jsonscan.Elements(jsonscan.Get(task, "history")) {
		take(message)
	}
	if latest != nil {
		take(latest)
	}
	if t != nil && state == a2a.Completed {
		t.finish(&a.in.detector)
	} else if t != nil {
		t.hurry(&a.in.detector)
	}
	a.in.leadAt = 0
}
