package fuzz

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// An event is one of a task's, as the ledger holds it or as a client verified it.
type event struct {
	cursor envelope.Cursor
	data   string
	resync bool
}

// A view is all that one client verified in answer to one request, across resumes.
type view struct {
	request
	// adapted says that it came through the adapter, which shows no resync marks.
	adapted bool
	events  []event
	body    string // of a whole answer
	ending  string
	took    time.Duration
}

// Evidence is what a run leaves behind.
type evidence struct {
	steps      map[string][]step     // by task
	deliveries map[string][]delivery // by message
	histories  map[string][]event    // of the tasks that have an owner
	views      []view
}

type checker struct {
	evidence
	numbers    map[string][]int  // the step that each event of a history stands for
	answers    map[string]string // the first that each message got
	violations []string
}

// check returns each way in which the evidence breaks the ledger's promises.
func check(e evidence) []string {
	c := &checker{evidence: e, numbers: map[string][]int{}, answers: map[string]string{}}
	for id, deliveries := range e.deliveries {
		c.require(len(deliveries) == 1, "message %s reached the upstream %d times", id, len(deliveries))
	}
	for task := range e.histories {
		c.checkHistory(task)
	}
	for _, v := range e.views {
		c.checkView(v)
	}
	return c.violations
}

func (c *checker) require(holds bool, format string, args ...any) bool {
	if !holds {
		c.violations = append(c.violations, fmt.Sprintf(format, args...))
	}
	return holds
}

// checkHistory holds a history against what the upstream emitted.
func (c *checker) checkHistory(task string) {
	steps, reached := c.steps[task], 0
	for i, e := range c.histories[task] {
		where := fmt.Sprintf("%s, event %d,", task, i+1)
		number := 1 + slices.IndexFunc(steps, func(s step) bool { return e.resync && e.data == s.whole || !e.resync && e.data == s.event })
		c.require(e.cursor.Seq == uint64(i+1), "%s has the sequence number %d", where, e.cursor.Seq)
		switch {
		case number == 0:
			c.require(false, "%s is not the upstream's: %s", where, e.data)
			number = reached + 1
		case e.resync:
			c.require(number >= reached, "%s goes back from step %d to %d", where, reached, number)
		default:
			c.require(number > reached, "%s records step %d twice", where, number)
			c.require(number <= reached+1, "%s skips from step %d to %d without a resync", where, reached, number)
		}
		c.numbers[task], reached = append(c.numbers[task], number), number
	}
	c.require(reached == len(steps), "%s ends at step %d, and the upstream at %d", task, reached, len(steps))
}

func (c *checker) checkView(v view) {
	if v.ending != complete {
		c.require(len(v.events) == 0 && v.mayBeRefused(v.ending), "%s ended %q after %d events and %s", v, v.ending, len(v.events), v.took)
	}
	if len(v.events) == 0 && v.ending != complete {
		return
	}
	var turn delivery
	if v.isSend() {
		if !c.require(len(c.deliveries[v.message.ID]) > 0, "%s was answered, and never reached the upstream", v) {
			return
		}
		turn = c.deliveries[v.message.ID][0]
		v.task = turn.task
		c.checkRetry(v)
	}
	if _, owned := c.histories[v.task]; !c.require(owned, "%s was answered, and its task has no owner", v) {
		return
	}
	if v.whole {
		c.require(turn.last > 0 && v.body == c.steps[v.task][turn.last-1].whole, "%s is not the upstream's answer: %s", v, v.body)
	} else if c.checkEvents(v) {
		c.checkBounds(v, turn)
	}
}

// checkRetry requires that all answers to one message are the same, or start at the same event.
func (c *checker) checkRetry(v view) {
	answer := v.body
	if len(v.events) > 0 {
		answer = v.events[0].cursor.String()
	}
	if first, retried := c.answers[v.message.ID]; retried {
		c.require(answer == first, "%s got %s, and another try got %s", v, answer, first)
	}
	c.answers[v.message.ID] = answer
}

// checkEvents holds what a client verified against the history, and reports whether that has it all.
func (c *checker) checkEvents(v view) bool {
	history, previous := c.histories[v.task], v.after.Seq
	for i, seen := range v.events {
		seq := seen.cursor.Seq
		if !c.require(seq >= 1 && seq <= uint64(len(history)), "%s saw event %d, which is now missing", v, seq) {
			return false
		}
		kept := history[seq-1]
		c.require(previous == 0 || seq == previous+1, "%s saw event %d after %d", v, seq, previous)
		c.require(seen.cursor == kept.cursor, "%s saw %s, which has a second epoch in %s", v, seen.cursor, kept.cursor)
		if previous = seq; i == 0 && v.folds() {
			c.require(canonical(seen.data) == c.stepAt(v.task, seq).whole, "%s started with a wrong fold at event %d: %s", v, seq, seen.data)
			continue
		}
		c.require(seen.data == kept.data, "%s saw event %d as %s, which is now different: %s", v, seq, seen.data, kept.data)
		c.require(v.adapted || seen.resync == kept.resync, "%s saw event %d with another resync mark", v, seq)
	}
	return true
}

// checkBounds requires that a stream which says it is complete has left nothing out.
func (c *checker) checkBounds(v view, turn delivery) {
	first, last := v.after.Seq+1, v.after.Seq
	if len(v.events) > 0 {
		first, last = v.events[0].cursor.Seq, v.events[len(v.events)-1].cursor.Seq
	}
	if v.ending != complete || !c.require(last > 0 && last <= uint64(len(c.numbers[v.task])), "%s is complete with nothing of the history", v) {
		return
	}
	c.require(c.stepAt(v.task, last).rests(), "%s is complete at event %d, where the task goes on", v, last)
	if numbers := c.numbers[v.task]; v.isSend() {
		c.require(first == 1 || numbers[first-2] < turn.first, "%s starts at event %d, after its turn did", v, first)
		c.require(numbers[last-1] >= turn.last, "%s is complete at event %d, before its turn's end", v, last)
	}
}

func (c *checker) stepAt(task string, seq uint64) step {
	steps := c.steps[task]
	return steps[min(c.numbers[task][seq-1], len(steps))-1]
}

// canonical lays JSON out as the agent does.
func canonical(text string) string {
	var value any
	_ = json.Unmarshal([]byte(text), &value) // what is not JSON becomes null, which matches nothing
	return encode(value)
}
