package a2a

import (
	"encoding/json"
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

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
