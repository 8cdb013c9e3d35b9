package admit

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const (
	bookedOnce      = "the books have +1 for step 1, by attempt 1"
	bookedByTheNext = "the books have +1 for step 1, by attempt 2"
	// These stall until the case releases them.
	stallBefore = `"stall_before":60000`
	stallInside = `"stall_inside":60000`
	stallAfter  = `"stall_after":60000`
)

var dispatching = []scenario{{
	title:    "The gateway is killed after the task is committed, and the agent sends its message again",
	outcome:  "completed; the same task",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "(no outcome)", loggedTask + "complete"},
	play: func(t *trial) string {
		defer t.inspectBooks()
		send := booking("stream", "m", stallBefore).via(t, 0)
		first := t.open(send).until("is before")
		t.crash(0)
		first.leave()
		t.release("first")
		again := t.ask(send)
		return then(again.last(), whether(again.task == first.task, "the same task"))
	},
}, {
	title:    "The dispatcher is killed after the worker's commit, and before it hears of it",
	outcome:  "completed; with its artifact",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "complete"},
	play:     func(t *trial) string { return t.crashAfterCommit(func() { t.restart(t.services.dispatcher) }) },
}, {
	title:    "The worker is killed after its commit, and before it answers",
	outcome:  "completed; with its artifact",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "complete"},
	play:     func(t *trial) string { return t.crashAfterCommit(func() { t.restart(t.services.worker) }) },
}, {
	title:    "The dispatcher's acknowledgement is lost, and the agent sends its message again",
	outcome:  "502 upstream_error; completed",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "502 upstream_error", loggedTask + "complete"},
	play: func(t *trial) string {
		defer t.inspectBooks()
		t.services.loseAnswer.Store(true)
		send := booking("stream", "m", "")
		return then(t.ask(send), t.ask(send).last())
	},
}, {
	title:    "A task is taken over after the old worker's check has passed, and the new generation finds its step done",
	outcome:  "completed",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "complete"},
	play: func(t *trial) string {
		defer t.inspectBooks()
		stream := t.takeOver(stallInside + `,"stall_later":1`)
		t.release("first")
		return stream.rest().last()
	},
}, {
	title:    "After a takeover, the old generation's request reaches the books first, and the new one repeats nothing",
	outcome:  "completed",
	upstream: []string{bookedOnce},
	audit:    []string{loggedTask + "complete"},
	play: func(t *trial) string {
		defer t.inspectBooks()
		stream := t.takeOver(stallBefore + `,"stall_later":60000`)
		t.release("first")
		t.await("the old request has committed", func() bool {
			books, err := t.services.Books(t.ctx)
			return !t.ok(err) || books[stream.task] != nil
		})
		t.release("later")
		return stream.rest().last()
	},
}, {
	title:    "After a takeover, the old generation's request reaches the books last, and is refused",
	outcome:  "completed",
	upstream: []string{bookedByTheNext},
	audit:    []string{loggedTask + "complete"},
	play: func(t *trial) string {
		defer t.inspectBooks()
		stream := t.takeOver(stallBefore + `,"stall_later":1`).rest()
		t.release("first")
		t.await("the old request is refused", func() bool {
			log, err := os.ReadFile(t.services.worker.LogPath())
			return !t.ok(err) || strings.Contains(string(log), stream.task+` step=1 undo=false error="this generation`)
		})
		return stream.last()
	},
}, {
	title:    "Dispatch, cancellation and completion race for 24 tasks, and none is left over",
	outcome:  "each ends; nothing is queued; nothing is in the manual queue",
	upstream: []string{"the books agree with how the task ended ×24"},
	audit: []string{
		"service:agent SendMessage → allow 200 ×24", "service:agent GetTask → allow 200 ×24+",
		"service:agent CancelTask → allow 200 ×0+", "service:agent CancelTask → allow 400 ×0+",
	},
	limits: "{rate: 1000}",
	play:   (*trial).raceCancellations,
}}

func (t *trial) crashAfterCommit(crash func()) string {
	defer t.inspectBooks()
	stream := t.open(booking("stream", "m", stallAfter)).until("is after")
	crash()
	defer t.release("first")
	return then(stream.rest().last(), whether(stream.has(`"artifactId"`), "with its artifact"))
}

// takeOver returns once a second generation has reached the worker, which still has the request of the first.
func (t *trial) takeOver(script string) *answer {
	stream := t.open(booking("stream", "m", script)).until("attempt 1")
	t.restart(t.services.dispatcher)
	return stream.until("attempt 2")
}

func (t *trial) raceCancellations() string {
	const steps = 3
	var tasks, ends [24]string
	var agents sync.WaitGroup
	for i := range tasks {
		agents.Go(func() {
			sent := t.ask(booking("send", fmt.Sprint("m-", i), fmt.Sprintf(`"steps":%d,"stall_before":10,"stall_after":10`, steps)).via(t, i))
			tasks[i] = jsonscan.TextAt([]byte(sent.content), "task", "id")
			time.Sleep(time.Duration(i*i) * time.Millisecond) // from before the first step to after the last
			t.ask(onDesk(post("/dispatch/tasks/"+tasks[i]+":cancel", "{}")))
			t.await("the task has ended", func() bool {
				ends[i] = jsonscan.TextAt([]byte(t.ask(onDesk(get("/dispatch/tasks/"+tasks[i]))).content), "status", "state")
				return ends[i] == "TASK_STATE_COMPLETED" || ends[i] == "TASK_STATE_CANCELED"
			})
		})
	}
	agents.Wait()
	books, counts := t.books(), tally{}
	for i, task := range tasks {
		sum := 0
		for _, e := range books[task] {
			sum += e.Amount
		}
		counts[strings.ToLower(strings.TrimPrefix(ends[i], "TASK_STATE_"))]++
		t.bank.note(whether(sum == map[string]int{"TASK_STATE_COMPLETED": steps}[ends[i]], "the books agree with how the task ended"))
	}
	t.measured = counts.String()
	empty := func(phase string) bool { return t.command("dispatch", "list", "--json", "--phase", phase) == "" }
	return then(whether(counts["completed"]+counts["canceled"] == len(tasks), "each ends"), whether(empty("queued"), "nothing is queued"), whether(empty("manual"), "nothing is in the manual queue"))
}
