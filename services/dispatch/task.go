package dispatch

import (
	"encoding/json"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// The limits of one task.
const (
	maxSteps = 10000
	maxTurns = 1000
	maxBytes = 64 << 20
)

// A Phase says whom a task waits for.
type Phase string

// The phases.
const (
	Queued  Phase = "queued"  // for a worker, who may be at it
	Waiting Phase = "waiting" // for the caller's input
	Manual  Phase = "manual"  // for an operator
	Ended   Phase = "ended"
)

// A task is one row, sealed. Its format is that of the schema's version.
type task struct {
	ID        string          `json:"id"`
	ContextID string          `json:"context_id"`
	Operation string          `json:"operation"`
	Caller    identity.Caller `json:"caller"`
	Terms     string          `json:"terms"` // the gateway's own record of how it was admitted
	Created   time.Time       `json:"created"`
	// Latest is how its latest answer was admitted. That is the same principal's, but may have had another key or token.
	Latest struct {
		Terms   string `json:"terms"`
		Consent string `json:"consent,omitempty"`
	} `json:"latest,omitzero"`
	// Key is the digest of the idempotency key that began it. Turns has the digest of each message's content, by that of its key.
	Key     string            `json:"key"`
	Turns   map[string]string `json:"turns"`
	Version int64             `json:"version"`

	Phase Phase `json:"phase"`
	status
	Job        int64           `json:"job,omitempty"` // the serial of the latest to claim it
	Generation int64           `json:"generation,omitempty"`
	Step       int             `json:"step"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Question   *string         `json:"question,omitempty"` // that is yet to be answered
	Failures   int             `json:"failures,omitempty"` // of this step
	Problem    string          `json:"problem,omitempty"`  // for the operator

	// Asking says that this generation's request is under way. Heard counts its reports that are stored.
	Asking bool `json:"asking,omitempty"`
	Heard  int  `json:"heard,omitempty"`
	// Touched says that a step has had an effect, and Unanswered that one may have, or may yet.
	Touched    bool  `json:"touched,omitempty"`
	Unanswered bool  `json:"unanswered,omitempty"`
	Stop       *stop `json:"stop,omitempty"`
	Undoing    bool  `json:"undoing,omitempty"`
	// Summoned says that the stop has a job of its own, whose coming is no sign of a crash.
	Summoned bool `json:"summoned,omitempty"`

	history
	// Documents are the latest versions of its formal artifacts.
	Documents []document `json:"documents,omitempty"`

	wake bool // a change has asked for a new job
}

type status struct {
	State a2a.TaskState `json:"state"`
	Text  string        `json:"text,omitempty"`
	At    time.Time     `json:"at"`
}

// A stop says that no further step may run, and how the task ends once nothing of it is left.
type stop struct {
	As   a2a.TaskState `json:"as"`
	Text string        `json:"text,omitempty"` // for the caller
	Why  string        `json:"why"`            // for the operator
}

// A history is a task's events. The latest are in its row, so that a short task takes no other, and a long one does not rewrite them all.
type history struct {
	Pages int     `json:"pages,omitempty"`
	Tail  []event `json:"tail"`
	// These are in bytes.
	TailSize  int `json:"tail_size"`
	Size      int `json:"size"`
	InputSize int `json:"input_size"`
	// InputPages are the pages that have a message.
	InputPages []int `json:"input_pages,omitempty"`
}

// An event has one of these.
type event struct {
	Message  *wire.Message  `json:"message,omitempty"`
	Status   *status        `json:"status,omitempty"`
	Artifact *wire.Artifact `json:"artifact,omitempty"`
}

func (h *history) add(e event) {
	text, _ := json.Marshal(e) // it was decoded from JSON
	h.Tail, h.TailSize, h.Size = append(h.Tail, e), h.TailSize+len(text), h.Size+len(text)
	if e.Message != nil {
		h.InputSize += len(text)
	}
}

// show changes what the caller sees.
func (t *task) show(state a2a.TaskState, text string) {
	t.status = status{state, text, time.Now().UTC().Truncate(time.Millisecond)}
	t.add(event{Status: new(t.status)})
}

// workersKey owes nothing to the task's ID, so it is the same if a caller sends again what a restored database has lost.
func (t *task) workersKey() string { return database.Digest(t.Operation, t.Key, t.Turns[t.Key]) }
