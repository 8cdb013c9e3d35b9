package a2a

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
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

// kindNames are in the order of the kinds, from Snapshot.
var kindNames = [...]string{"task", "statusUpdate", "artifactUpdate", "message", "error"}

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

// ReadEvent reads an event, unless a client could find another kind, task or
// state in it. It allocates nothing for an ordinary one.
func ReadEvent(data []byte) (e Event, err error) {
	if !json.Valid(data) {
		return e, errors.New("an event is not JSON")
	}
	var objects [len(kindNames)][]byte
	err = jsonscan.PickInto(objects[:], data, kindNames[:]...)
	for i, object := range objects {
		if object == nil {
			continue
		} else if e.Kind != Other {
			return Event{}, errors.New("an event is of two kinds")
		}
		e.Kind, e.object = Snapshot+Kind(i), object
	}
	if err = cmp.Or(err, e.readObject()); err != nil {
		return Event{}, fmt.Errorf("in an event, %w", err)
	}
	return e, nil
}

func (e *Event) readObject() error {
	taskName := "taskId"
	if e.Kind == Snapshot {
		taskName = "id"
	}
	var values [3][]byte
	if err := jsonscan.PickInto(values[:], e.object, taskName, "contextId", "status"); err != nil {
		return err
	}
	e.Task, e.Context = jsonscan.Text(values[0]), jsonscan.Text(values[1])
	if values[2] == nil || e.Kind != Snapshot && e.Kind != StatusUpdate {
		return nil
	}
	e.Status, e.State = values[2], stateIn(values[2])
	e.Phase = e.State.Phase()
	return jsonscan.PickInto(values[:], e.Status, "state")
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
