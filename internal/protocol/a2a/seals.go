package a2a

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// SealsMember lists the seals of a task's formal artifacts, in its metadata and in that of its last status.
const SealsMember = "qifengSeals"

// A sealHolder is an answer or an event, or a task or an update within one.
type sealHolder struct {
	Task, StatusUpdate, ArtifactUpdate *sealHolder
	Tasks                              []*sealHolder
	Status                             struct{ State string }
	Metadata                           map[string]json.RawMessage
}

// WithoutSeals is for a caller who may not have the artifacts, and could test a guess against their digests. It takes a task, an event or nil.
func WithoutSeals(data []byte) []byte {
	if !jsonscan.MayHave(data, SealsMember) {
		return data
	}
	return jsonscan.Rewrite(data, func(name, value []byte) []byte {
		switch string(name) {
		case "task", "statusUpdate":
			return WithoutSeals(value)
		case "metadata":
			return jsonscan.Without(value, SealsMember)
		}
		return value
	})
}

// CheckSeals refuses an answer or an event in which seals come with anything but a completed task.
func CheckSeals(data []byte) error {
	if !jsonscan.MayHave(data, SealsMember) {
		return nil
	}
	var holder sealHolder
	_ = json.Unmarshal(data, &holder) // it reads on past a member of another type
	if holder.isPremature() {
		return errors.New("artifacts' seals have come with a task that has not completed")
	}
	return nil
}

func (h *sealHolder) isPremature() bool {
	return h != nil && (h.Metadata[SealsMember] != nil && h.Status.State != "TASK_STATE_COMPLETED" ||
		slices.ContainsFunc(append(h.Tasks, h.Task, h.StatusUpdate, h.ArtifactUpdate), (*sealHolder).isPremature))
}
