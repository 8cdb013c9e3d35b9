package pipeline_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var working, completed = task("t", "WORKING"), status("t", "COMPLETED")

func TestRecordingOutlivesTheCaller(t *testing.T) {
	a := startAgent(t, testbed.Options{Encrypt: true})
	s, v := a.send(newTask, of(working))
	first := s.sees(t, "1 "+working)
	_ = s.conn.Close()

	v.Send(chunk("t", "a"), chunk("t", "b"))
	live := a.resume(first)
	live.sees(t, "2 "+chunk("t", "a"), "3 "+chunk("t", "b"))
	fresh := a.stream("GET /a2a/tasks/t:subscribe", "")
	fresh.sees(t, `3 {"task":{"artifacts":[{"artifactId":"a","parts":[{"text":"a"},{"text":"b"}]}],"contextId":"c-t","id":"t","status":{"state":"TASK_STATE_WORKING"}}}`)
	v.Send(completed) // and left open
	live.sees(t, "4 "+completed, "complete")
	last := fresh.sees(t, "4 "+completed, "complete")

	a.resume(first).sees(t, "2 "+chunk("t", "a"), "3 "+chunk("t", "b"), "4 "+completed, "complete")
	a.resume(last).sees(t, "complete")
	a.refuses("400 UNSUPPORTED_OPERATION", subscribeTo, "")
	a.refuses("400 UNSUPPORTED_OPERATION", streamSend, secondTurn)
	a.refuses("400 BAD_CURSOR", subscribeTo, "", "Last-Event-ID", "7")
	for _, unknown := range []envelope.Cursor{{Seq: 1}, {Epoch: last.Epoch, Seq: 5}} {
		a.refuses("410 UNKNOWN_CURSOR", subscribeTo, "", "Last-Event-ID", unknown.String())
	}
	if calls := a.Forwarded.Load(); calls != 1 {
		t.Errorf("the upstream had %d calls", calls)
	}
}

func TestTaskIsCompleteOnlyAtRest(t *testing.T) {
	const message, failure = `{"message":{"parts":[{"text":"TASK_STATE_COMPLETED"}]}}`, `{"error":{}}`
	for name, c := range map[string]struct {
		events []string
		shown  int
		end    string
	}{
		"lone message":     {of(message), 1, "complete"},
		"lone error":       {of(failure), 1, "upstream_error"},
		"nothing":          {nil, 0, "upstream_error"},
		"no task":          {of(`{"statusUpdate":{}}`), 0, "upstream_error"},
		"unsealable ID":    {of(task("任务", "WORKING")), 0, "upstream_error"},
		"failed":           {of(working, task("t", "FAILED")), 2, "complete"},
		"closing snapshot": {of(working, completed, task("t", "COMPLETED")), 3, "complete"},
		"more after that":  {of(working, completed, chunk("t", "late")), 2, "complete"},
		"interrupted":      {of(working, status("t", "INPUT_REQUIRED")), 2, "complete"},
		"went on, dropped": {of(task("t", "INPUT_REQUIRED"), status("t", "WORKING")), 2, "upstream_error"},
		"awaits authority": {of(task("t", "AUTH_REQUIRED")), 1, "upstream_error"},
		"message in task":  {of(working, message), 2, "upstream_error"},
		"error in task":    {of(working, failure, completed), 1, "upstream_error"},
		"another task":     {of(working, status("u", "COMPLETED")), 1, "upstream_error"},
		"not JSON":         {of(working, "{", completed), 1, "upstream_error"},
	} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, testbed.Options{})
			s, v := a.send(newTask, c.events)
			v.Close()
			recorded := c.shown > 0 && strings.HasPrefix(c.events[0], `{"task"`)
			if recorded && c.end != "complete" {
				a.expect(subscribeTo).Answer(404, "{}")
				a.expect(getTask).Answer(404, "{}")
			}
			for i, event := range c.events[:c.shown] {
				s.sees(t, fmt.Sprint(map[bool]int{true: i + 1}[recorded], " ", event))
			}
			s.sees(t, c.end)
		})
	}
}

func TestEveryGapIsDeclared(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, v := a.send(newTask, of(working), "X-Callers", "1", "A2A-Extensions", "urn:x")
	s.sees(t, "1 "+working)
	v.Cut()
	v = a.expect(subscribeTo).Send(working, chunk("t", "a"))
	if got := v.Header; got.Get("X-Callers") != "" || got.Get("A2A-Extensions") != "urn:x" || got.Get("A2A-Version") != "1.0" {
		t.Errorf("the recorder sent %v", got)
	}
	s.sees(t, "2 resync "+working, "3 "+chunk("t", "a"))

	v.Close() // and from now on it only answers questions
	for _, state := range []string{"WORKING", "WORKING", "COMPLETED"} {
		a.expect(subscribeTo).Send(`{"error":{}}`).Close()
		a.expect(getTask).Answer(200, "\r\n"+testbed.BareTask("t", state))
	}
	s.sees(t, "4 resync "+working, "5 resync "+task("t", "COMPLETED"), "complete")
}

func TestClosingSnapshotIsNeverLostQuietly(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, v := a.send(newTask, of(working))
	v.Write("data: " + completed + "\n\ndata: {\"task\":")
	a.expect(subscribeTo).Answer(400, "{}")
	a.expect(getTask).Answer(200, testbed.BareTask("t", "COMPLETED"))
	s.sees(t, "1 "+working, "2 "+completed, "3 resync "+task("t", "COMPLETED"), "complete")
}

func TestFailingUpstreamStallsATaskUntilSomeoneAsks(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, v := a.send(newTask, of(working))
	first := s.sees(t, "1 "+working)
	for v.Cut(); a.Forwarded.Load() < 6; {
		a.expect(subscribeTo).Cut()
	}
	s.sees(t, "upstream_error")
	again := later(func() stream { return a.resume(first) })
	a.expect(getTask).Answer(200, testbed.BareTask("t", "FAILED"))
	again().sees(t, "2 resync "+task("t", "FAILED"), "complete")
}

func TestSecondTurnContinuesTheHistory(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	asks := task("t", "INPUT_REQUIRED")
	s, v := a.send(newTask, of(working))
	s.sees(t, "1 "+working)
	a.refuses("409 TASK_BUSY", streamSend, secondTurn)
	v.Send(asks)
	rest := s.sees(t, "2 "+asks, "complete")

	a.answered(streamSend, secondTurn, 400, "declined")
	idle := later(func() stream { return a.resume(rest) })
	a.expect(getTask).Answer(200, testbed.BareTask("t", "INPUT_REQUIRED"))
	idle().sees(t, "complete")

	s, v = a.send(secondTurn, of(asks, chunk("t", "a"))) // from before the turn, so no end
	s.sees(t, "3 "+asks, "4 "+chunk("t", "a"))
	time.Sleep(300 * time.Millisecond)
	v.Send(status("t", "INPUT_REQUIRED")).Close()
	rest = s.sees(t, "5 "+status("t", "INPUT_REQUIRED"), "complete")

	cancelled := later(func() string { return a.whole("POST /a2a/tasks/t:cancel", "") })
	a.expect("POST /a2a/tasks/t:cancel").Answer(200, testbed.BareTask("t", "CANCELED"))
	a.expect(getTask).Answer(200, testbed.BareTask("t", "CANCELED"))
	cancelled()
	a.resume(rest).sees(t, "6 resync "+task("t", "CANCELED"), "complete")
}

func TestWholeSendIsFollowed(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	if got := a.answered(wholeSend, newTask, 200, " "+working); got != "200  "+working {
		t.Fatalf("got %s", got)
	}
	v := a.expect(subscribeTo).Send(working)
	s := a.stream(subscribeTo, "")
	s.sees(t, "1 resync "+working)
	v.Send(completed)
	s.sees(t, "2 "+completed, "complete")
}

func TestStoppingHandsTasksOver(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, _ := a.send(newTask, of(working))
	before := s.sees(t, "1 "+working)
	a.Restart()
	s.sees(t, "unavailable")
	a.expect(subscribeTo).Answer(400, "{}") // it finished meanwhile
	a.expect(getTask).Answer(200, testbed.BareTask("t", "COMPLETED"))
	if after := a.resume(before).sees(t, "2 resync "+task("t", "COMPLETED"), "complete"); after.Epoch == before.Epoch {
		t.Error("the new writer kept the epoch")
	}
}

func TestSlowSubscriberHoldsUpNobody(t *testing.T) {
	a := startAgent(t, limits(func(l *config.Limits) { l.WriteTimeout.Duration = time.Hour })) // however long the quick one takes
	slow, v := a.send(newTask, of(working))
	quick := a.resume(slow.sees(t, "1 "+working))
	var want []string
	for i := range 60 { // more than the socket buffers and the feed hold
		event := chunk("t", strings.Repeat(fmt.Sprint(i%10), 256<<10))
		want = append(want, fmt.Sprint(i+2, " ", event))
		v.Send(event)
		quick.sees(t, want[i])
	}
	v.Send(completed)
	quick.sees(t, "62 "+completed, "complete")
	slow.sees(t, append(want, "62 "+completed, "complete")...)
}

func TestLimitsEndAHistory(t *testing.T) {
	for name, change := range map[string]func(*config.Gateway){
		"events":     func(c *config.Gateway) { c.Ledger.TaskEvents = 1 },
		"bytes":      func(c *config.Gateway) { c.Ledger.TaskBytes = 500 },
		"event size": func(c *config.Gateway) { c.Limits.Event = 500 },
	} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, testbed.Options{Config: change})
			s, v := a.send(newTask, of(working, chunk("t", strings.Repeat("x", 500))))
			a.resume(s.sees(t, "1 "+working, "limit")).sees(t, "limit")
			<-v.Context().Done()
		})
	}
	t.Run("recorders", func(t *testing.T) {
		a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Ledger.Recorders = 1 }})
		a.send(newTask, of(working))
		a.refuses("503 UNAVAILABLE", streamSend, newTask)
	})
}

// A gatedStore lets a test decide the fate of each append.
type gatedStore struct {
	ledger.Store
	gate func() error
}

func (s gatedStore) Append(ctx context.Context, change *ledger.Change) error {
	if err := s.gate(); err != nil {
		return err
	}
	return s.Store.Append(ctx, change)
}

func TestNothingIsSeenThatIsNotCommitted(t *testing.T) {
	var full atomic.Bool
	a := startAgent(t, testbed.Options{Store: func(s ledger.Store) ledger.Store {
		return gatedStore{s, func() error { return map[bool]error{true: ledger.ErrNoSpace}[full.Load()] }}
	}})
	s, v := a.send(newTask, of(working))
	first := s.sees(t, "1 "+working)
	full.Store(true)
	v.Send(chunk("t", "lost"))
	s.sees(t, "unavailable")
	full.Store(false)
	a.expect(subscribeTo).Send(working, completed)
	time.Sleep(time.Second) // the outage's news outlasts it by a tick at most
	a.resume(first).sees(t, "2 resync "+working, "3 "+completed, "complete")
}
