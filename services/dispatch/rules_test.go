package dispatch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
)

// play does one thing to a task, if that can happen to it now.
func play(t *task, op *config.Operation, move string) {
	switch end, noEffect := strings.CutSuffix(move, "-"); {
	case move == "claim" && t.Phase == Queued:
		t.claim(t.Job, op)
	case move == "summoned":
		t.claim(t.Job+1, op)
	case move == "restore":
		t.restored()
	case move == "cancel":
		t.cancel("it was cancelled", op)
	case move == "answer" && t.Phase == Waiting:
		t.receive(wire.Message{})
	case move == "operator":
		_ = t.retry(op)
	case !t.Asking || move == "claim" || move == "answer":
	case move == "cut", move == "unreachable":
		t.miss(move, move == "cut", op)
	default:
		t.hear(wire.Report{End: wire.End(end), NoEffect: noEffect}, op)
	}
}

func newTask() *task {
	t := &task{Step: 1}
	t.receive(wire.Message{})
	return t
}

func TestWhatBecomesOfATask(t *testing.T) {
	var (
		fenced       = &config.Operation{Fenced: true, Reversible: true, Attempts: 2}
		idempotent   = &config.Operation{Reversible: true, Attempts: 2}
		irreversible = &config.Operation{Fenced: true, Attempts: 2}
	)
	for _, c := range []struct {
		op          *config.Operation
		moves, want string
	}{
		{irreversible, "cancel", "ended CANCELED"},
		{irreversible, "claim unreachable cancel", "ended CANCELED"},
		{irreversible, "claim input- cancel", "ended CANCELED"},
		{irreversible, "claim failed", "ended FAILED"},
		{irreversible, "claim cancel completed", "ended COMPLETED"},
		{irreversible, "claim cancel step-", "ended CANCELED"},
		{irreversible, "claim step cancel", "manual WORKING"},
		{irreversible, "claim step cancel operator", "manual WORKING"},
		{irreversible, "claim step claim failed", "manual WORKING"},
		{irreversible, "claim cut cancel", "manual WORKING"},
		{irreversible, "claim cancel claim", "manual WORKING"},
		{irreversible, "claim cut claim retry", "manual WORKING"},
		{irreversible, "claim claim claim", "manual WORKING"},
		{irreversible, "claim cut claim cut operator claim completed", "ended COMPLETED"},
		{irreversible, "claim unreachable claim unreachable cancel", "ended CANCELED"},
		{irreversible, "claim cut claim step claim cut", "queued WORKING"},
		{fenced, "claim input answer claim completed", "ended COMPLETED"},
		{fenced, "claim step cancel", "queued WORKING undoing"},
		{fenced, "claim step cancel claim completed", "ended CANCELED undoing"},
		{fenced, "claim step claim failed claim completed", "ended FAILED undoing"},
		{fenced, "claim cancel claim completed", "ended CANCELED undoing"},
		{fenced, "claim step cancel claim failed", "manual WORKING undoing"},
		{fenced, "claim step cancel claim cut claim cut", "manual WORKING undoing"},
		{fenced, "claim input restore operator", "waiting INPUT_REQUIRED"},
		{fenced, "claim step restore cancel", "manual WORKING"},
		{fenced, "claim step restore cancel operator", "queued WORKING undoing"},
		{fenced, "claim cancel step claim cut claim summoned completed", "ended CANCELED undoing"},
		{idempotent, "claim cancel step claim completed", "ended CANCELED undoing"},
		{idempotent, "claim cut cancel", "manual WORKING"},
		{idempotent, "claim cut cancel operator claim completed", "ended CANCELED undoing"},
	} {
		task := newTask()
		for move := range strings.FieldsSeq(c.moves) {
			play(task, c.op, move)
		}
		got := fmt.Sprint(task.Phase, " ", task.summary().State)
		if task.Undoing {
			got += " undoing"
		}
		if got != c.want || (task.Phase == Manual) != (task.Text == reconciling) {
			t.Errorf("%+v, %s: %s, %q", *c.op, c.moves, got, task.Text)
		}
	}
}

func TestNoTaskEndsWithAnEffectThatItHides(t *testing.T) {
	moves := strings.Fields("claim claim claim claim cancel answer cut unreachable step step- input input- retry retry- completed failed")
	random, ends := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for range 3000 {
		op := &config.Operation{Fenced: random.IntN(2) == 0, Reversible: random.IntN(2) == 0, Attempts: 1 + random.IntN(4)}
		task, story := newTask(), ""
		var effect, inFlight bool // as the downstream knows them
		for range 25 {
			move, before := moves[random.IntN(len(moves))], *task
			play(task, op, move)
			story += " " + move
			switch lost := move == "cut" || move == "claim"; {
			case !before.Asking:
			case before.Undoing && move == "completed":
				effect, inFlight = false, inFlight && !op.Fenced
			case !before.Undoing && (lost || move == "step" || move == "input" || move == "retry"):
				effect, inFlight = true, inFlight || lost
			}
			state := task.summary().State
			if (state == "CANCELED" || state == "FAILED") && (effect || inFlight) || before.Phase == Ended && task.status != before.status ||
				task.Generation < before.Generation || before.Stop != nil && !before.Asking && task.Asking && !task.Undoing {
				t.Fatalf("%+v:%s: %+v", *op, story, task)
			}
		}
		ends[fmt.Sprint(task.Phase, task.State, task.Undoing)]++
	}
	if len(ends) < 8 {
		t.Errorf("only these ends were reached: %v", ends)
	}
}
