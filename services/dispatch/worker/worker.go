// Package worker helps to write the HTTP endpoint that does the dispatcher's tasks. docs/operators/workers.md is the guide.
package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
)

// These are as in A2A.
type (
	// A Message is one of the caller's.
	Message = wire.Message
	// A Part has one of Text, Data, Raw and URL.
	Part = wire.Part
	// An Artifact is a result. It replaces an earlier one with its ID.
	Artifact = wire.Artifact
	// A Document is a formal artifact, which the bank seals once its task has completed.
	Document = wire.Document
)

// A Job is one request for one step of a task. The same step may come again, also while this request is still running.
type Job struct {
	wire.Request
	// Caller is who began the task.
	Caller *behind.Context

	mu     sync.Mutex
	answer http.ResponseWriter
}

// Text returns the text parts of the caller's latest message.
func (j *Job) Text() string {
	var texts []string
	for _, part := range j.Messages[len(j.Messages)-1].Parts {
		if part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Progress tells the caller how the work is going. An error means that the dispatcher has left.
func (j *Job) Progress(text string) error { return j.report(wire.Report{Progress: text}) }

// Artifact gives the caller a result, or a piece of one.
func (j *Job) Artifact(a Artifact) error { return j.report(wire.Report{Artifact: &a}) }

// Document gives one, with all that content has. Give one at a time. After an error, the step must return it.
func (j *Job) Document(d Document, content io.Reader) error {
	err := j.report(wire.Report{Document: &d})
	for piece := make([]byte, 192<<10); err == nil; {
		n, ended := content.Read(piece)
		if n > 0 {
			err = j.report(wire.Report{Content: piece[:n]})
		}
		if errors.Is(ended, io.EOF) {
			break
		}
		err = cmp.Or(err, ended)
	}
	return err
}

func (j *Job) report(r wire.Report) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := json.NewEncoder(j.answer).Encode(r); err != nil {
		return err
	}
	return http.NewResponseController(j.answer).Flush()
}

// end writes the results and the end together, so that the dispatcher stores them in one commit.
func (j *Job) end(o Outcome) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	out := json.NewEncoder(j.answer)
	for _, result := range o.results {
		if err := out.Encode(wire.Report{Artifact: &result}); err != nil {
			return err
		}
	}
	return out.Encode(o.report)
}

// An Outcome is how a step ends.
type Outcome struct {
	report  wire.Report
	results []Artifact
}

// Completed ends the task, with any results that have not been given yet.
func Completed(results ...Artifact) Outcome {
	return Outcome{wire.Report{End: wire.Completed}, results}
}

// Next asks for another step, which gets the checkpoint if the caller still has the authority.
func Next(checkpoint json.RawMessage) Outcome {
	return Outcome{report: wire.Report{End: wire.Step, Checkpoint: checkpoint}}
}

// NeedInput is Next, once the caller has answered a question.
func NeedInput(question string, checkpoint json.RawMessage) Outcome {
	return Outcome{report: wire.Report{End: wire.Input, Text: question, Checkpoint: checkpoint}}
}

// Failed says that this step has done nothing, and never will. The caller is told the reason, once earlier steps have been undone.
func Failed(reason string) Outcome {
	return Outcome{report: wire.Report{End: wire.Failed, Text: reason}}
}

// WithoutEffect says that the step has changed nothing, so that the task can still be cancelled outright.
func (o Outcome) WithoutEffect() Outcome {
	o.report.NoEffect = true
	return o
}

// ErrCannotUndo is what Undo returns to send the task to the manual queue at once.
var ErrCannotUndo = errors.New("what was done cannot be undone")

// Options configure Handler.
type Options struct {
	// Behind has this host's key and name, as for any server behind the gateway.
	Behind behind.Options
	// Step does one step. After an error it is asked again. Its context ends if the dispatcher leaves.
	Step func(context.Context, *Job) (Outcome, error)
	// Undo takes back all that a task has done, which may be nothing. A reversible operation needs it.
	Undo func(context.Context, *Job) error
	// Logger gets their errors, which go nowhere else. It defaults to slog's.
	Logger *slog.Logger
}

// Handler serves only the dispatcher.
func Handler(o Options) (http.Handler, error) {
	if o.Step == nil {
		return nil, errors.New("worker: Step is needed")
	}
	o.Behind.MaxBody = cmp.Or(o.Behind.MaxBody, 2*wire.MaxInput)
	return wire.Mark.Require(o.Behind, http.HandlerFunc(o.serve))
}

func (o Options) serve(w http.ResponseWriter, r *http.Request) {
	job := &Job{Caller: behind.From(r.Context()), answer: w}
	if json.NewDecoder(r.Body).Decode(&job.Request) != nil || len(job.Messages) == 0 {
		http.Error(w, "the job is malformed", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	outcome, err := o.work(r.Context(), job)
	if err != nil {
		cmp.Or(o.Logger, slog.Default()).Warn("a step failed", "task", job.Task, "step", job.Step, "undo", job.Undo, "error", err)
		outcome = Outcome{report: wire.Report{End: wire.Retry, Text: "see the worker's log"}}
	}
	_ = job.end(outcome) // without it, the dispatcher asks again
}

func (o Options) work(ctx context.Context, job *Job) (Outcome, error) {
	if !job.Undo {
		return o.Step(ctx, job)
	}
	err := ErrCannotUndo
	if o.Undo != nil {
		err = o.Undo(ctx, job)
	}
	if errors.Is(err, ErrCannotUndo) {
		return Failed(ErrCannotUndo.Error()), nil
	}
	return Completed(), err
}
