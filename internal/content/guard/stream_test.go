package guard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

var working, done = status("WORKING"), status("COMPLETED")

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%.2000s\nwant\n%.2000s", got, want)
	}
}

func TestEachActionOnASplitNumber(t *testing.T) {
	events := []string{working, chunk("a 622202"), chunkOf("b", "1"), chunk("1234567894 z"), done}
	play := func(action guard.Action) []string {
		return recording(events...).play(policy(detecting(action)), guard.A2A)
	}
	expect(t, play(guard.Mask), working, chunk("a 622***"), events[2], chunk("******7894 z"), done, "complete")
	expect(t, play(guard.Remove), working, chunk("a "), events[2], chunk(" z"), done, "complete")
	expect(t, play(guard.Withhold), working, "withheld", events[2], "withheld", done, "complete")
	expect(t, play(guard.Block), working, "denied")
}

func TestAChunkInDoubt(t *testing.T) {
	doubtful, hidden := chunk("4500000"), chunk("450****")
	last := strings.Replace(chunk(""), `"append"`, `"lastChunk":true,"append"`, 1)
	replaced := strings.Replace(chunk("new"), `"append":true`, `"append":false`, 1)
	for next, want := range map[string]string{
		done: doubtful, chunk(" yuan"): doubtful, last: doubtful,
		status("INPUT_REQUIRED"): hidden, status("FAILED"): hidden, replaced: hidden, `{"task":` + taskWith("WORKING", "z") + `}`: hidden,
	} {
		expect(t, recording(doubtful, next).play(masking, guard.A2A), want, next, "complete")
	}
	for reason, want := range map[envelope.Reason][]string{
		envelope.ReasonUnavailable: nil, envelope.ReasonExpired: nil, envelope.ReasonUpstreamError: {hidden, working},
	} {
		s := recording(doubtful, working)
		s.end = &relay.End{Reason: reason}
		expect(t, s.play(masking, guard.A2A), append(want, string(reason))...)
	}
}

func TestAnAmountThatEndsATurnIsLeftAlone(t *testing.T) {
	asks := status("INPUT_REQUIRED")
	for _, text := range []string{"50000", "pay 450000", "余额为4500000", "order no. 45000001234"} {
		expect(t, recording(chunk(text), asks).play(masking, guard.A2A), chunk(text), asks, "complete")
	}
}

func TestOnlyAChunkInDoubtWaitsAndNotForEver(t *testing.T) {
	for text, reads := range map[string]int{"words": 1, "622": 1, "100000": 1, "50000 yuan": 1, "6222": 257} {
		s := recording(append([]string{chunk(text)}, slices.Repeat([]string{working}, 1000)...)...)
		if event, _ := s.through(masking, guard.A2A).Next(nil); s.next != reads || (string(event.Data) == chunk(text)) != (reads == 1) {
			t.Errorf("%q left as %s, after %d events", text, event.Data, s.next)
		}
	}
	large := chunkOf("b", strings.Repeat("z", 1<<20))
	expect(t, recording(chunk("6222"), large, chunk("021234567894"), done).play(masking, guard.A2A), chunk("622*"), large, chunk("********7894"), done, "complete")

	many := recording()
	for i := range 5000 {
		many.events = append(many.events, chunkOf(fmt.Sprint(i), "1"))
	}
	expect(t, many.play(masking, guard.A2A), append(many.events[:4096:4096], "limit")...)
}

func TestAResumeWhoseHistoryCannotBeReadGivesNoChunk(t *testing.T) {
	s := recording(chunk("622"), working, chunk("2021234567894"))
	s.next, s.end = 1, errLedger
	expect(t, s.play(masking, guard.A2A), working, "unavailable")
}

func TestAStreamWhoseEndingIsWithheldIsNotComplete(t *testing.T) {
	p := policy(detecting(guard.Withhold))
	response := spell(`{"id":1,"result":{"n":CARD}}`)
	expect(t, (&script{events: []string{response}, end: relay.Complete}).play(p, guard.MCP), "withheld", "denied")
	expect(t, (&script{events: []string{response}, end: relay.Complete}).play(p, guard.Plain), "withheld", "complete")
	closing := spell(`{"task":` + taskWith("COMPLETED", "CARD") + `}`)
	expect(t, recording(working, closing).play(p, guard.A2A), working, "withheld", "denied")
	expect(t, recording(done, closing).play(p, guard.A2A), done, "withheld", "complete")
}

func TestProgressOnly(t *testing.T) {
	p := &guard.Policy{Rules: masking.Rules, ProgressOnly: true}
	closing := `{"task":` + taskWith("COMPLETED", "CARD") + `}`
	expect(t, recording(
		`{"task":`+taskWith("WORKING", "owes 9")+`}`, chunk("owes 9"), `{"message":{"parts":[{"text":"owes 9"}]}}`,
		`{"statusUpdate":{"taskId":"t","metadata":{"owes":9},"status":{"state":"TASK_STATE_WORKING","message":{"parts":[{"text":"owes 9"}]}}}}`, spell(closing),
	).play(p, guard.A2A),
		`{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}}`, "withheld", "withheld", working, spell(strings.Replace(closing, "CARD", "MASKED", 1)), "complete")

	result := `{"id":1,"result":{"owes":9}}`
	expect(t, (&script{end: relay.Complete, events: []string{
		`{"method":"notifications/progress","params":{"progressToken":1,"progress":0.5,"message":"owes 9","_meta":{"owes":9}}}`,
		`{"method":"notifications/message","params":{"data":"owes 9"}}`, `owes 9`,
		`{"method":"notifications/tasks","params":{"taskId":"t","status":"working","statusMessage":"owes 9"}}`, result,
	}}).play(p, guard.MCP),
		`{"method":"notifications/progress","params":{"progressToken":1,"progress":0.5,"_meta":{}}}`, "withheld", "withheld",
		`{"method":"notifications/tasks","params":{"taskId":"t","status":"working"}}`, result, "complete")

	public := &call.Call{Listing: call.Listing{Class: call.Class{Level: call.Public}}}
	if (&guard.Policy{ProgressOnly: true}).For(public, guard.A2A, false) != nil {
		t.Error("a public call is guarded")
	}
}

// cleanEvents have about 300 bytes, and nothing to hide.
var cleanEvents = map[string]struct {
	dialect *guard.Dialect
	data    string
}{
	"progress":                   {guard.MCP, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":100000000000042,"message":"100001234567890` + strings.Repeat("x", 165) + `"}}`},
	"json":                       {guard.MCP, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"[` + strings.Repeat(`{\"date\":\"2026-12-26\",\"amount\":12345.67,\"to\":\"\u534e\"},`, 4) + `{}]"}]}}`},
	"chunk, ending near a digit": {guard.A2A, chunk(strings.Repeat("余额为 12,345.67 元。", 8))},
	"chunk":                      {guard.A2A, chunk(strings.Repeat("余额为 12,345.67 元。", 8) + "以上")},
}

// repeating returns how to take the same event through a guard again and again.
func repeating(dialect *guard.Dialect, data string) func() {
	s := &script{events: []string{data}, recorded: dialect == guard.A2A}
	source := s.through(masking, dialect)
	return func() {
		s.next = 0
		if event, _ := source.Next(nil); string(event.Data) != data {
			panic("a clean event was changed")
		}
	}
}

func TestACleanEventCostsNoAllocation(t *testing.T) {
	for name, event := range cleanEvents {
		if allocations := testing.AllocsPerRun(100, repeating(event.dialect, event.data)); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkCleanEvent(b *testing.B) {
	for name, event := range cleanEvents {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(event.data)))
			for next := repeating(event.dialect, event.data); b.Loop(); {
				next()
			}
		})
	}
}
