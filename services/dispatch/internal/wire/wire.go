// Package wire is what the dispatcher and a worker say to each other. docs/operators/workers.md is the specification.
package wire

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// Mark is on each request of the dispatcher's, and has the version of this format.
var Mark = vouch.Mark{Header: "qifeng-job", Value: "1"}

// MaxReport is the most bytes in one line of a worker's answer.
const MaxReport = 8 << 20

// MaxInput is the most bytes in a task's messages together, and MaxCheckpoint in a checkpoint.
const (
	MaxInput      = 16 << 20
	MaxCheckpoint = 64 << 10
)

// A Request asks for one step of a task.
type Request struct {
	Task      string `json:"task"`
	ContextID string `json:"context_id"`
	Operation string `json:"operation"`
	// IdempotencyKey is the same for every step and attempt of the task, and for no other request of any caller.
	IdempotencyKey string `json:"idempotency_key"`
	// Generation grows with every request for the task.
	Generation int64 `json:"generation"`
	// Step and Attempt count from 1.
	Step    int `json:"step"`
	Attempt int `json:"attempt"`
	// Undo asks to take back whatever the task has done, which may be nothing.
	Undo bool `json:"undo,omitempty"`
	// Checkpoint is what the step before left.
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// Messages are the caller's, the oldest first.
	Messages []Message `json:"messages"`
}

// A Message is as in A2A. Its JSON values are not decoded, so that no number is rounded.
type Message struct {
	ID             string                     `json:"messageId"`
	Parts          []Part                     `json:"parts"`
	Metadata       map[string]json.RawMessage `json:"metadata,omitempty"`
	Extensions     []string                   `json:"extensions,omitempty"`
	ReferenceTasks []string                   `json:"referenceTaskIds,omitempty"`
}

// A Part has one of Text, Data, Raw and URL.
type Part struct {
	Text      string                     `json:"text,omitempty"`
	Data      json.RawMessage            `json:"data,omitempty"`
	Raw       []byte                     `json:"raw,omitempty"`
	URL       string                     `json:"url,omitempty"`
	Filename  string                     `json:"filename,omitempty"`
	MediaType string                     `json:"mediaType,omitempty"`
	Metadata  map[string]json.RawMessage `json:"metadata,omitempty"`
}

// An Artifact replaces an earlier one with its ID, so a step that is repeated leaves no second copy.
type Artifact struct {
	ID    string `json:"artifactId"`
	Name  string `json:"name,omitempty"`
	Parts []Part `json:"parts"`
	// Append adds the parts to an artifact that was begun in the same answer.
	Append    bool `json:"append,omitempty"`
	LastChunk bool `json:"lastChunk,omitempty"`
}

// A Document begins a formal artifact, whose content is in the reports that follow. It counts only if its step ends well.
type Document struct {
	// ID is 1 to 128 ASCII letters, digits, dots, underscores or hyphens. A later document with the same ID is its next version.
	ID        string `json:"artifactId"`
	Name      string `json:"name,omitempty"`
	MediaType string `json:"mediaType,omitempty"`
	// Summary is for the agent, also where that may not read the content. The gateway masks it like any other text.
	Summary string `json:"summary,omitempty"`
}

// A Report is one line of the answer. It has one of Progress, Artifact, Document, Content and End.
type Report struct {
	Progress string    `json:"progress,omitempty"`
	Artifact *Artifact `json:"artifact,omitempty"`
	Document *Document `json:"document,omitempty"`
	Content  []byte    `json:"content,omitempty"`

	End End `json:"end,omitempty"`
	// Text is for the caller, except after Retry, when it is for the operator.
	Text       string          `json:"text,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	// NoEffect says that this request has changed nothing.
	NoEffect bool `json:"no_effect,omitempty"`
}

// An End says how a step went.
type End string

// The ends.
const (
	Step      End = "step"      // done, and there is another
	Input     End = "input"     // done, and the next needs a message from the caller
	Completed End = "completed" // done, and it was the last
	Failed    End = "failed"    // not done, and it never will be
	Retry     End = "retry"     // perhaps done: ask again
)
