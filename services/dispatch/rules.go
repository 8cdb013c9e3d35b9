package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
)

// These are all the ways in which a task changes. They only compute: the store makes each one atomic.

// reconciling is what the caller is told of a task in the manual queue.
const reconciling = "reconciling, do not retry"

var (
	errSuperseded = errors.New("a later generation has the task")
	errNotManual  = errors.New("the task is not in the manual queue")
)

// receive takes the caller's first message, or an answer to the worker's question.
func (t *task) receive(m wire.Message) {
	t.add(event{Message: &m})
	t.Phase, t.Question, t.wake = Queued, nil, true
	t.show(a2a.TaskStateSubmitted, "")
}

// awaits reports whether a job is the one to work on the task. A later job stands in for all before it.
func (t *task) awaits(job int64) bool { return t.Phase == Queued && job >= t.Job }

// claim gives the task to a job, under a new generation. Unless the task has left the queue by it, the worker must now be asked.
func (t *task) claim(job int64, op *config.Operation) {
	summoned := t.Summoned && job > t.Job
	// The clock keeps generations growing even if the database goes back to a backup.
	t.Job, t.Generation, t.Heard, t.Summoned = job, max(t.Generation+1, time.Now().UnixMilli()), 0, t.Summoned && !summoned
	lost := t.Asking
	t.Asking, t.Unanswered = false, t.Unanswered || lost
	if lost && !summoned {
		t.fail("the dispatcher that asked the worker fell silent", op)
	} else if t.Stop != nil {
		t.settle(op)
	}
	if t.Asking = t.Phase == Queued; t.Asking && t.State != a2a.TaskStateWorking {
		t.show(a2a.TaskStateWorking, "")
	}
}

// hear takes one of the worker's reports.
func (t *task) hear(r wire.Report, op *config.Operation) {
	switch {
	case r.End == "" && t.Undoing: // the caller has no more use for it
	case r.Artifact != nil:
		t.add(event{Artifact: r.Artifact})
		t.Documents = slices.DeleteFunc(slices.Clone(t.Documents), func(d document) bool { return d.ID == r.Artifact.ID })
	case r.End == "":
		t.show(a2a.TaskStateWorking, r.Progress)
	case r.End == wire.Retry:
		t.Asking, t.Touched = false, t.Touched || !r.NoEffect
		t.fail("the worker asked to try again: "+r.Text, op)
	case t.Undoing && r.End == wire.Completed:
		t.end(t.Stop.As, t.Stop.Text)
	case t.Undoing:
		t.freeze("the worker could not undo it: " + r.Text)
	case r.End == wire.Completed: // even if a stop has come meanwhile, since that is what happened
		t.end(a2a.TaskStateCompleted, r.Text)
	case r.End == wire.Failed:
		t.Asking, t.Stop = false, cmp.Or(t.Stop, &stop{As: a2a.TaskStateFailed, Text: r.Text, Why: "a step failed"})
		t.settle(op)
	default:
		t.advance(r, op)
	}
}

// deliver takes the documents of a step that has ended well, and all the task's as they then stand.
func (t *task) deliver(artifacts []wire.Artifact, documents []document) {
	for _, a := range artifacts {
		t.add(event{Artifact: &a})
	}
	t.Documents = documents
}

func (t *task) advance(r wire.Report, op *config.Operation) {
	t.Asking, t.Touched = false, t.Touched || !r.NoEffect
	t.Step, t.Checkpoint, t.Failures, t.Problem = t.Step+1, r.Checkpoint, 0, ""
	switch {
	case t.Stop != nil:
		t.settle(op)
	case t.Step > maxSteps:
		t.freeze(fmt.Sprintf("it has taken %d steps", maxSteps))
	case r.End == wire.Input:
		t.Question = &r.Text
		t.wait()
	}
}

func (t *task) wait() {
	t.Phase = Waiting
	t.show(a2a.TaskStateInputRequired, *t.Question)
}

// miss takes a request that got no proper end. If it was sent, it may have taken effect, or yet do so.
func (t *task) miss(problem string, sent bool, op *config.Operation) {
	t.Asking, t.Unanswered = false, t.Unanswered || sent
	t.fail(problem, op)
}

func (t *task) fail(problem string, op *config.Operation) {
	t.Failures, t.Problem = t.Failures+1, problem
	if t.Stop != nil && !t.Undoing {
		t.settle(op)
	} else if t.Failures >= op.Attempts {
		t.freeze(fmt.Sprintf("%d attempts failed; the last because %s", t.Failures, problem))
	}
}

// cancel is for the caller's wish, and for the loss of its authority.
func (t *task) cancel(why string, op *config.Operation) {
	if t.Stop != nil || t.Phase == Ended {
		return
	}
	t.Stop = &stop{As: a2a.TaskStateCanceled, Why: why}
	switch {
	case t.Asking: // A fenced undo can overtake the step under way. Any other step is left to end, so that its outcome is known.
		t.wake = op.Fenced && op.Reversible
	case t.Phase == Manual && (t.Touched || t.Unanswered): // an operator may be settling it
	default:
		t.settle(op)
		t.wake = t.Phase == Queued
	}
	t.Summoned = t.wake
}

// settle decides what becomes of a task that must stop, once no step is under way.
func (t *task) settle(op *config.Operation) {
	switch {
	case t.Undoing:
	case !t.Touched && !t.Unanswered:
		t.end(t.Stop.As, t.Stop.Text)
	case !op.Reversible:
		t.freeze(t.Stop.Why + ", and what it may have done cannot be undone")
	case t.Unanswered && !op.Fenced:
		t.freeze(t.Stop.Why + ", and a request that got no answer could still take effect after an undo")
	default:
		t.Phase, t.Undoing, t.Failures = Queued, true, 0
		t.show(a2a.TaskStateWorking, "undoing what was done")
	}
}

// freeze puts the task in the manual queue. To the caller it is still working, so that nobody sends it again.
func (t *task) freeze(problem string) {
	t.Phase, t.Asking, t.Problem = Manual, false, problem
	if t.Text != reconciling {
		t.show(a2a.TaskStateWorking, reconciling)
	}
}

func (t *task) end(state a2a.TaskState, text string) {
	t.Phase, t.Asking, t.Checkpoint, t.Problem = Ended, false, nil, ""
	t.show(state, text)
}

// retry is an operator's word to go on: with the step, with waiting for input, or for a task that must stop, with the undo.
func (t *task) retry(op *config.Operation) error {
	switch {
	case t.Phase != Manual:
		return errNotManual
	case t.Stop != nil && !op.Reversible:
		return fmt.Errorf("it may not go on, since %s, and its operation has no undo; resolve it", t.Stop.Why)
	case t.Stop == nil && t.Question != nil:
		t.wait()
		return nil
	}
	t.Phase, t.Undoing, t.Failures, t.wake = Queued, t.Stop != nil, 0, true
	t.show(a2a.TaskStateWorking, "")
	return nil
}

// resolve is an operator's word on how the task has ended.
func (t *task) resolve(state a2a.TaskState) error {
	if t.Phase != Manual {
		return errNotManual
	}
	t.end(state, "resolved by the bank")
	return nil
}

// restored is for a task from a backup, which may have gone any way since. Its job is gone.
func (t *task) restored() {
	t.Job, t.Unanswered = 0, true
	t.freeze("it was restored from a backup, and may have gone on since")
}
