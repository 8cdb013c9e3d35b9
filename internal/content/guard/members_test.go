package guard_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/masks"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

func progress(text string) string {
	return `{"method":"notifications/progress","params":{"progressToken":1,"message":"` + text + `"}}`
}

// An eventForm is one way for a stream to carry a text in pieces.
type eventForm struct {
	dialect *guard.Dialect
	wrap    func(text string) string
}

var eventForms = map[string]eventForm{
	"progress":   {guard.MCP, progress},
	"log":        {guard.MCP, func(text string) string { return `{"method":"notifications/message","params":{"data":"` + text + `"}}` }},
	"plain":      {guard.Plain, func(text string) string { return text }},
	"plain JSON": {guard.Plain, func(text string) string { return `{"id":"c1","choices":[{"delta":{"content":"` + text + `"}}]}` }},
}

func (f eventForm) all(texts ...string) (events []string) {
	for _, text := range texts {
		events = append(events, f.wrap(text))
	}
	return events
}

func live(events ...string) *script { return &script{events: events, end: relay.Complete} }

func TestANumberIsFollowedAcrossEvents(t *testing.T) {
	for _, form := range eventForms {
		for given, want := range map[string]string{
			"it is 138123456|78 ok":    "it is 138****56|78 ok",
			"1|38|1234|567|8":          "1|38|****|567|8",
			"total| 1381234|5678":      "total| 1381234|5678",
			"138123|45678| yu|an each": "138123|45678| yu|an each",
		} {
			expect(t, live(form.all(strings.Split(given, "|")...)...).play(masking, form.dialect), append(form.all(strings.Split(want, "|")...), "complete")...)
		}
	}
	rows := []string{`{"rows":[{"v":"1381"},{"v":"2345"},{"v":"678"}]}`, `{"a":"138123456"}`, `{"b":"78"}`}
	expect(t, live(rows...).play(masking, guard.Plain), append(rows, "complete")...)

	expect(t, recording(says("it is 138123456"), says("78 ok"), done).play(masking, guard.A2A), says("it is 138****56"), says("78 ok"), done, "complete")
	last := strings.Replace(chunk("it is 138123456"), `"append"`, `"lastChunk":true,"append"`, 1)
	expect(t, recording(last, chunk("78 ok"), done).play(masking, guard.A2A), last, chunk("** ok"), done, "complete")
}

func TestAnySplitAcrossEventsIsMaskedAsTheReferenceSays(t *testing.T) {
	for seed := range seeds {
		w := newWriter(seed)
		text, form := w.text(), eventForms[w.pick("progress", "log", "plain JSON")]
		hidden, spelt, cuts := make([]bool, len(text)), w.spellEach(text, 1), w.cuts(len(text))
		masks.MarkHidden(text, hidden)
		var given, want []string
		for i, to := range cuts[1:] {
			from := cuts[i]
			masks.MarkHidden(text[from:to], hidden[from:to])
			given, want = append(given, strings.Join(spelt[from:to], "")), append(want, starred(spelt[from:to], hidden[from:to]))
		}
		if expect(t, live(form.all(given...)...).play(masking, form.dialect), append(form.all(want...), "complete")...); t.Failed() {
			t.Fatalf("seed %d: %q", seed, string(text))
		}
	}
}

// A slowSource gives each event after a pause, and then stays silent.
type slowSource struct {
	script
	pause  time.Duration
	due    time.Time
	closed bool
}

func (s *slowSource) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	if s.due.IsZero() && s.next < len(s.events) {
		s.due = time.Now().Add(s.pause)
		time.AfterFunc(s.pause, d.Wake)
	}
	if s.due.IsZero() || time.Now().Before(s.due) {
		return nil, nil
	}
	s.due = time.Time{}
	return s.script.Next(d)
}

func (s *slowSource) Close() { s.closed = true }

// playSlowly returns each event with the time at which it left.
func playSlowly(t *testing.T, dialect *guard.Dialect, pause time.Duration, events []string) (got []string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		source := &slowSource{script: script{events: events, recorded: dialect == guard.A2A}, pause: pause}
		answer, start := &relay.Answer{Source: source}, time.Now()
		_ = masking.For(new(call.Call), dialect, false).Screen(t.Context(), answer, guard.Origin{})
		next := relay.Awaiting(t.Context(), answer.Source)
		for range events {
			event, _ := next()
			got = append(got, fmt.Sprint(time.Since(start), " ", string(event.Data)))
		}
		if answer.Source.Close(); !source.closed {
			t.Error("the source was not closed")
		}
	})
	return got
}

func TestAnEventInDoubtWaitsOneSecondAndWhatCompletesItIsMasked(t *testing.T) {
	for _, f := range eventForms {
		split := f.all("it is 138123456", "78 ok")
		expect(t, playSlowly(t, f.dialect, 900*time.Millisecond, split), "1.8s "+f.wrap("it is 138****56"), "1.8s "+f.wrap("78 ok"))
		expect(t, playSlowly(t, f.dialect, 5*time.Second, split), "6s "+split[0], "10s "+f.wrap("** ok"))
		expect(t, playSlowly(t, f.dialect, 5*time.Second, f.all("138123", "456", "78")), "6s "+f.wrap("138123"), "11s "+f.wrap("456"), "16s "+f.wrap("**"))
		expect(t, playSlowly(t, f.dialect, 5*time.Second, f.all("row 4500", " of many")), "6s "+f.wrap("row 4500"), "10s "+f.wrap(" of many"))
	}
	expect(t, playSlowly(t, guard.A2A, 5*time.Second, []string{chunk("it is 138123456"), chunk("78 ok, 45000")}),
		"6s "+chunk("it is 138******"), "11s "+chunk("78 ok, 45000"))
}

func TestAnEventIsScreenedAlikeAfterAHarmlessOneOfItsLayout(t *testing.T) {
	values := []string{
		`1`, `13812345678`, `1.3812345678E10`, `-CARD`, `null`, `"ok"`, `"12,345.67 元"`, `"CARD."`, `"138 1234 5678 z"`, `"\u003138\u00312345678 z"`, `"\""`, `""`, `"[CARD]"`,
		`"MTM4MTIzNDU2Nzg="`, `"a data:;base64,/w=="`, `"one three eight one two three four five six seven eight!"`, `[{"text":"z 6222021"},{"text":"234567894 z"}]`, `[{"text":"a"},{"text":"b"}]`,
	}
	event := func(value string) string { return spell(`{"n":1,"v":` + value + `,"z":"z"}`) }
	for _, first := range values {
		for _, second := range values {
			got := live(event(first), event(second)).play(masking, guard.Plain)
			if want := whole(masking, guard.Plain, event(second)); got[0] != "denied" && got[1] != strings.Replace(want, "refused", "denied", 1) {
				t.Errorf("after %s, got %s, want %s", first, got[1], want)
			}
		}
	}
}

func TestAnEventIsScreenedAlikeWhateverCameBeforeIt(t *testing.T) {
	p := policy(detecting(guard.Mask), at("a.b", guard.Remove), at("c", guard.Mask))
	members := []string{`"n":1`, `"b":2`, `"c":null`, `"c":3`, `"label":"ref"`, `"value":4111111111111111`, `"v":CARD`, `"text":"6222021"`, `"s":"{\"b\":1}"`}
	for seed := range seeds {
		w := newWriter(seed)
		some := func() string { return w.pick(members[:3]...) + "," + w.pick(members...) + "," + w.pick(members...) }
		opening := `{"n":1,"a":[{` + some()
		var events, want []string
		for range 4 {
			event := spell(w.pick(opening, opening, `{"n":1,"a":[{`+some()) + "," + some() + `},{"text":"234567894"}],` + some() + "}")
			events, want = append(events, event), append(want, whole(p, guard.MCP, event))
		}
		if expect(t, live(events...).play(p, guard.MCP), append(want, "complete")...); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}
