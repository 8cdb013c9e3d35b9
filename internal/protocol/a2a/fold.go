package a2a

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// An object keeps each member's bytes, so that long numbers stay as they are.
type object map[string]json.RawMessage

func (o object) object(name string) object {
	var member object
	_ = json.Unmarshal(o[name], &member) // any other value counts as absent
	return member
}

func (o object) list(name string) []json.RawMessage { return items(o[name]) }

// items returns those of a list, and none for any other value.
func items(list []byte) (all []json.RawMessage) {
	_ = json.Unmarshal(list, &all)
	return all
}

func (o object) mergeMetadata(from object) {
	if added := from.object("metadata"); len(added) > 0 {
		merged := object{}
		maps.Copy(merged, o.object("metadata"))
		maps.Copy(merged, added)
		o["metadata"] = jsonscan.Encode(merged)
	}
}

type artifact struct {
	members object
	parts   []json.RawMessage
}

// A Fold adds a task's events up to the task as it stands.
type Fold struct {
	task      object
	history   []json.RawMessage
	artifacts []*artifact
	byID      map[string]*artifact
	// mayKnowStatus holds while the status is a snapshot's. It spares a search for each update.
	mayKnowStatus bool
}

// Add takes the next event.
func (f *Fold) Add(data []byte) error {
	e, err := ReadEvent(data)
	if err != nil || e.Kind == Other || e.Kind == Error {
		return err
	}
	var members object
	if json.Unmarshal(e.object, &members) != nil {
		return nil // it says nothing, and refusing it would spoil the task for good
	}
	if e.Kind == Snapshot {
		*f = Fold{task: members, history: members.list("history"), byID: map[string]*artifact{}, mayKnowStatus: true}
		for _, whole := range members.list("artifacts") {
			f.addArtifact(object{"artifact": whole})
		}
		return nil
	}
	if f.task == nil { // the upstream began with an update
		*f = Fold{task: object{"id": members["taskId"], "contextId": members["contextId"]}, byID: map[string]*artifact{}}
	}
	switch e.Kind {
	case Message:
		f.history = append(f.history, bytes.Clone(e.object))
	case StatusUpdate:
		if members["status"] != nil {
			f.remember(f.task.object("status")["message"])
			f.task["status"] = members["status"]
		}
		f.task.mergeMetadata(members)
	case ArtifactUpdate:
		f.addArtifact(members)
	}
	return nil
}

// remember keeps a replaced status's message, unless a snapshot's history had it already.
func (f *Fold) remember(message json.RawMessage) {
	id := jsonscan.Get(message, "messageId")
	same := func(known json.RawMessage) bool {
		return id != nil && bytes.Equal(jsonscan.Get(known, "messageId"), id)
	}
	if message != nil && string(message) != "null" && (!f.mayKnowStatus || !slices.ContainsFunc(f.history, same)) {
		f.history = append(f.history, message)
	}
	f.mayKnowStatus = false
}

func (f *Fold) addArtifact(update object) {
	members := update.object("artifact")
	if members == nil {
		return
	}
	id, next := string(jsonscan.Text(members["artifactId"])), artifact{members, members.list("parts")}
	switch known := f.byID[id]; {
	case known == nil:
		f.artifacts, f.byID[id] = append(f.artifacts, &next), &next
	case string(update["append"]) == "true":
		known.parts = append(known.parts, next.parts...)
		known.members.mergeMetadata(members)
	default:
		*known = next
	}
}

// Event returns the data of an event that holds the whole task.
func (f *Fold) Event() []byte {
	artifacts := make([]object, len(f.artifacts))
	for i, a := range f.artifacts {
		a.members["parts"], artifacts[i] = jsonscan.Encode(a.parts), a.members
	}
	if len(artifacts) > 0 {
		f.task["artifacts"] = jsonscan.Encode(artifacts)
	}
	if len(f.history) > 0 {
		f.task["history"] = jsonscan.Encode(f.history)
	}
	return jsonscan.Encode(map[string]object{"task": f.task})
}
