package fuzz

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// An ending is a stream's reason, or an error's in lower case.
const (
	complete = "complete"
	cut      = "truncated"
	unknown  = "outcome_unknown"
	finished = "unsupported_operation"
	notFound = "task_not_found"
)

// passing has the endings after which a client asks again. A failed check is not among them.
var passing = map[string]bool{
	cut: true, "unavailable": true, "upstream_error": true, "upstream_timeout": true, "task_busy": true, "in_progress": true,
	"gateway_unreachable": true, "unsealed": true, "not_resumed": true, // the adapter's own
}

func endingOf(errorBody []byte) string {
	var answer struct {
		Error struct{ Details []struct{ Reason string } }
	}
	if json.Unmarshal(errorBody, &answer) != nil || len(answer.Error.Details) == 0 {
		return "unexpected: " + string(errorBody)
	}
	return strings.ToLower(answer.Error.Details[0].Reason)
}

// A request is a send if it has a message, and otherwise a subscription.
type request struct {
	message message
	whole   bool

	task  string
	after envelope.Cursor
	// probe says that no client was told of the task, so it may have no owner.
	probe bool
}

func (r request) isSend() bool { return r.message.ID != "" }
func (r request) folds() bool  { return !r.isSend() && r.after.Seq == 0 }

func (r request) mayBeRefused(ending string) bool {
	return r.isSend() && ending == unknown || r.folds() && ending == finished || r.probe && ending == notFound
}

// wire returns what to POST. Headers alternate between name and value.
func (r request) wire() (target, body string, headers []string) {
	headers = []string{"A2A-Version", "1.0"}
	if r.isSend() {
		if target = "/a2a/message:stream"; r.whole {
			target = "/a2a/message:send"
		}
		return target, encode(object{"message": r.message}), append(headers, "Content-Type", "application/json", "Idempotency-Key", r.message.ID)
	}
	if r.after.Seq > 0 {
		headers = append(headers, "Last-Event-ID", r.after.String())
	}
	return "/a2a/tasks/" + r.task + ":subscribe", "", headers
}

func (r request) String() string {
	if r.isSend() {
		return "the send of " + r.message.ID
	}
	return fmt.Sprintf("a subscription to %s after event %d", r.task, r.after.Seq)
}
