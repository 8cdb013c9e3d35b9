package a2a

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
)

// A Kind is the member that a stream's event, or a send's answer, holds.
type Kind int

// The kinds.
const (
	Other Kind = iota
	Snapshot
	StatusUpdate
	ArtifactUpdate
	Message
	Error
)

var kinds = map[string]Kind{"task": Snapshot, "statusUpdate": StatusUpdate, "artifactUpdate": ArtifactUpdate, "message": Message, "error": Error}

// A Phase sorts a task's states by what they mean for its stream.
type Phase int

// The phases.
const (
	Unstated Phase = iota
	Active         // AUTH_REQUIRED too, since the task may be authorised out of band
	NeedsInput
	Terminal
)

// An Event is what the gateway reads of one. It points into the event's data.
type Event struct {
	Kind          Kind
	Task, Context []byte
	State         State
	Phase         Phase
	Status        []byte // raw
	object        []byte
}

// ReadEvent reads an event. It allocates nothing for an ordinary one.
func ReadEvent(data []byte) (e Event, err error) {
	if !json.Valid(data) {
		return e, errors.New("an event is not JSON")
	}
	for name, value := range jsonscan.Members(data) {
		if kind := kinds[string(name)]; kind != Other && value[0] != 'n' {
			if e.Kind != Other {
				return Event{}, errors.New("an event is of two kinds")
			}
			e.Kind, e.object = kind, value
		}
	}
	for name, value := range jsonscan.Members(e.object) {
		switch string(name) {
		case "id":
			if e.Kind == Snapshot {
				e.Task = jsonscan.Text(value)
			}
		case "taskId":
			if e.Kind != Snapshot {
				e.Task = jsonscan.Text(value)
			}
		case "contextId":
			e.Context = jsonscan.Text(value)
		case "status":
			if e.Kind == Snapshot || e.Kind == StatusUpdate {
				e.Status, e.State = value, stateIn(value)
				e.Phase = e.State.Phase()
			}
		}
	}
	return e, nil
}

// Stamp tells one status from another, however each is laid out.
func (e *Event) Stamp() string {
	return string(jsonscan.Get(e.Status, "state")) + string(jsonscan.Get(e.Status, "timestamp")) + string(jsonscan.Get(e.Status, "message", "messageId"))
}

// AsEvent turns a whole answer into an event's data, which may hold no CR. With
// a member's name, it first wraps the body in that.
func AsEvent(body []byte, member string) ([]byte, error) {
	if !utf8.Valid(body) {
		return nil, errors.New("the answer is not UTF-8")
	}
	if member != "" {
		body = slices.Concat([]byte(`{"`+member+`":`), body, []byte("}"))
	}
	var compact bytes.Buffer
	if json.Compact(&compact, body) != nil {
		return nil, errors.New("the answer is not JSON")
	}
	return compact.Bytes(), nil
}
