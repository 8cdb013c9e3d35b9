package guard_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// screenWithin returns what the call holds of so many bytes, at any time.
func screenWithin(t *testing.T, limit int, answer *relay.Answer) (held func() int, _ *call.Fault) {
	budget := memory.NewBudget(limit, time.Millisecond)
	ctx := memory.With(t.Context(), budget.Open("app"))
	return func() int { return budget.Held()["app"] }, masking.For(new(call.Call), guard.Plain, false).Screen(ctx, answer, guard.Origin{})
}

var manyNumbers = strings.Repeat("13812345678; ", 20_000)

func TestEditsArePaidFor(t *testing.T) {
	answer := &relay.Answer{Status: 200, Body: []byte(manyNumbers)}
	if held, fault := screenWithin(t, 1<<20, answer); fault == nil || fault.Status != 502 || !errors.Is(fault.Cause, memory.ErrFull) || held() != 0 {
		t.Errorf("without room: %v, and %d bytes held", fault, held())
	}
	if held, fault := screenWithin(t, 16<<20, answer); fault != nil || strings.Contains(string(answer.Body), "1234") || held() != 0 {
		t.Errorf("with room: %v, and %d bytes held", fault, held())
	}
}

func TestAStreamWithoutRoomEndsBeforeWhatItCannotGuard(t *testing.T) {
	for name, events := range map[string][]string{
		"edits":   {manyNumbers},
		"waiting": {strings.Repeat("z", 1<<20) + " 1381234", "5678"},
	} {
		answer := &relay.Answer{Source: &script{events: events, end: relay.Complete}}
		held, _ := screenWithin(t, 1<<20, answer)
		if event, end := answer.Source.Next(nil); event != nil || end.Reason != envelope.ReasonUnavailable || !errors.Is(end.Cause, memory.ErrFull) {
			t.Errorf("%s: got an event: %t, and the end %v", name, event != nil, end)
		}
		if answer.Source.Close(); held() != 0 {
			t.Errorf("%s: %d bytes are still held", name, held())
		}
	}
}

func TestWaitingEventsArePaidForUntilTheyLeave(t *testing.T) {
	other := `{"b":"` + strings.Repeat("z", 100<<10) + `"}`
	events := slices.Concat([]string{`{"a":"1381234"}`}, slices.Repeat([]string{other}, 5), []string{`{"a":"5678 ` + manyNumbers + `"}`, "{}"})
	for _, reads := range []int{1, len(events)} {
		answer := &relay.Answer{Source: &script{events: events, end: relay.Complete}}
		held, _ := screenWithin(t, 16<<20, answer)
		if _, end := answer.Source.Next(nil); end != nil || held() < 1<<20 {
			t.Errorf("only %d bytes are held", held())
		}
		for range reads - 1 {
			_, _ = answer.Source.Next(nil)
		}
		if reads == 1 {
			answer.Source.Close()
		}
		if held() != 0 {
			t.Errorf("after %d events, %d bytes are still held", reads, held())
		}
	}
}
