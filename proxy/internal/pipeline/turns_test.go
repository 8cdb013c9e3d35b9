package pipeline_test

import (
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

var question = task("t", "INPUT_REQUIRED")

// startAsking returns an agent whose task waits for input after one event.
func startAsking(t *testing.T, options testbed.Options) agent {
	a := startAgent(t, options)
	s, _ := a.send(newTask, of(question))
	s.sees(t, "1 "+question, "complete")
	return a
}

// think outlasts the recorder's wait for a closing snapshot.
func think() { time.Sleep(300 * time.Millisecond) }

func TestOldQuestionDoesNotEndANewTurn(t *testing.T) {
	const returnsEarly = `{"message":{"taskId":"t"},"configuration":{"returnImmediately":true}}`
	t.Run("after a cut", func(t *testing.T) {
		a := startAsking(t, testbed.Options{})
		s, v := a.send(secondTurn, of(question))
		s.sees(t, "2 "+question)
		v.Cut()
		v = a.expect(subscribeTo).Send(question)
		think()
		v.Send(completed)
		s.sees(t, "3 resync "+question, "4 "+completed, "complete")
	})
	t.Run("after a restart", func(t *testing.T) {
		a := startAsking(t, testbed.Options{})
		s, _ := a.send(secondTurn, of(question))
		seen := s.sees(t, "2 "+question)
		a.Restart()
		v := a.expect(subscribeTo).Send(question)
		think()
		v.Send(completed)
		a.resume(seen).sees(t, "3 resync "+question, "4 "+completed, "complete")
	})
	t.Run("when subscriptions end at it", func(t *testing.T) {
		a := startAsking(t, testbed.Options{})
		s, v := a.send(secondTurn, of(question))
		s.sees(t, "2 "+question)
		v.Cut()
		a.expect(subscribeTo).Send(question).Close()
		a.expect(subscribeTo).Send(working, completed)
		s.sees(t, "3 resync "+question, "4 resync "+working, "5 "+completed, "complete")
	})
	t.Run("when polled", func(t *testing.T) {
		a := startAsking(t, testbed.Options{})
		a.answered(wholeSend, returnsEarly, 200, question)
		s := a.stream(subscribeTo, "")
		s.sees(t, "2 resync "+question)
		for _, state := range []string{"INPUT_REQUIRED", "COMPLETED"} {
			a.expect(subscribeTo).Answer(400, "{}")
			a.expect(getTask).Answer(200, testbed.BareTask("t", state))
		}
		s.sees(t, "3 resync "+task("t", "COMPLETED"), "complete")
	})
	t.Run("when the stream closes half way", func(t *testing.T) {
		a := startAsking(t, testbed.Options{})
		s, v := a.send(secondTurn, of(question, chunk("t", "half")))
		v.Close()
		a.expect(subscribeTo).Send(working, completed)
		s.sees(t, "2 "+question, "3 "+chunk("t", "half"), "4 resync "+working, "5 "+completed, "complete")
	})
}

func TestWaitForANewTurnHasABound(t *testing.T) {
	const timeout = 3 * time.Second
	start := func(t *testing.T) (agent, stream, *testbed.Visit) {
		a := startAsking(t, limits(func(l *config.Limits) { l.UpstreamTimeout.Duration = timeout }))
		s, v := a.send(secondTurn, of(question))
		v.Cut()
		v = a.expect(subscribeTo).Send(question)
		s.sees(t, "2 "+question, "3 resync "+question)
		return a, s, v
	}
	t.Run("if nothing comes", func(t *testing.T) {
		a, s, _ := start(t)
		a.expect(subscribeTo).Send(question)
		s.sees(t, "complete")
	})
	t.Run("which the turn itself has not", func(t *testing.T) {
		_, s, v := start(t)
		v.Send(working)
		time.Sleep(timeout + 200*time.Millisecond)
		v.Send(completed)
		s.sees(t, "4 "+working, "5 "+completed, "complete")
	})
}

func TestFailedTurnLeavesTheTaskFree(t *testing.T) {
	a := startAsking(t, testbed.Options{})
	a.answered(streamSend, secondTurn, 503, "{}")
	a.expect(subscribeTo).Send(question)
	s, _ := a.send(secondTurn, of(completed))
	s.sees(t, "3 "+completed, "complete")
}

func TestEventOverTheQuotaIsNotHiddenByARest(t *testing.T) {
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Ledger.TaskEvents = 1 }})
	s, _ := a.send(newTask, of(question, working))
	s.sees(t, "1 "+question, "limit")
}
