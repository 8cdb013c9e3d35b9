package guard_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
)

func says(text string) string {
	return `{"statusUpdate":{"taskId":"t","status":{"state":"TASK_STATE_WORKING","message":{"parts":[{"text":"` + text + `"}]}}}}`
}

// taskSaying has its pieces as the messages of its history.
func taskSaying(state string, pieces []string) string {
	return `{"id":"t","status":{"state":"TASK_STATE_` + state + `"},"history":[{"parts":[{"text":"` + strings.Join(pieces, `"}]},{"parts":[{"text":"`) + `"}]}]}`
}

var texts = regexp.MustCompile(`"(?:text|message)":"((?:[^"\\]|\\.)*)"`)

// A collector puts together what each view shows of one text.
type collector []bool

// see takes a view of the text from a place on.
func (c collector) see(from int, view ...string) {
	for _, piece := range texts.FindAllStringSubmatch(strings.Join(view, ""), -1) {
		for _, b := range []byte(piece[1]) {
			c[from], from = c[from] || b != '*', from+1
		}
	}
}

// within reports whether no more of a number was seen than so many digits at each end.
func (c collector) within(first, last int) bool {
	return !slices.Contains(c[min(first, len(c)-last):len(c)-last], true)
}

// eachSplit cuts numbers of each kind at each place, and at a later one by chance.
func eachSplit(visit func(before, number string, cuts [2]int, pieces []string)) {
	for seed := range 4 {
		w := newWriter(seed)
		for _, kind := range []string{"mob", "up", "visa", "old", "id", "id15"} {
			for _, before := range []string{"it is ", "contact ", "order no. ", "balance of "} {
				number := w.secret(kind)
				if text := before + number; whole(masking, guard.Plain, text) == text { // its label spares it
					continue
				}
				for first := 1; first < len(number); first++ {
					second := first + w.IntN(len(number)-first)
					visit(before, number, [2]int{first, second}, []string{before + number[:first], number[first:second], number[second:] + " ok"})
				}
			}
		}
	}
}

// The pauses between events, with which none, some or all wait in vain.
var pauses = []time.Duration{time.Millisecond, 600 * time.Millisecond, 5 * time.Second}

func TestNoViewsOfATaskShowBothEndsOfANumber(t *testing.T) {
	usual, asItWas := 0, 0
	eachSplit(func(before, number string, cuts [2]int, pieces []string) {
		for _, asMessages := range []bool{false, true} {
			wrap, task := chunk, func(state string, pieces []string) string { return taskWith(state, strings.Join(pieces, "")) }
			if asMessages {
				wrap, task = says, taskSaying
			}
			events, seen := eventForm{wrap: wrap}.all(pieces...), make(collector, len(before+number+" ok"))
			for _, pause := range pauses {
				seen.see(0, playSlowly(t, guard.A2A, pause, events)...)
			}
			for n := range pieces {
				sofar, from := events[:n+1:n+1], len(strings.Join(pieces[:n], ""))
				resumed, subscribed := recording(append(events, done)...), recording(append(sofar, `{"task":`+task("WORKING", pieces[:n+1])+`}`)...)
				resumed.next, subscribed.next = n, n+1
				seen.see(from, resumed.play(masking, guard.A2A)...)
				seen.see(0, subscribed.play(masking, guard.A2A)...)
				seen.see(0, recording(append(sofar, status("INPUT_REQUIRED"))...).play(masking, guard.A2A)...)
				seen.see(0, wholeAfter(recording(sofar...), masking, guard.A2A, task("WORKING", pieces[:n+1])))
			}
			seen.see(0, wholeAfter(recording(events...), masking, guard.A2A, task("COMPLETED", pieces)))
			seen.see(0, wholeAfter(recording(events...), masking, guard.A2A, `{"tasks":[`+taskWith("COMPLETED", strings.Join(pieces, `"},{"text":"`))+`]}`))

			switch digits := seen[len(before):][:len(number)]; {
			case digits.within(3, 4):
				usual++
			case digits.within(cuts[1], 0) && before != "contact " && (before != "it is " || digits.within(6, 0)):
				asItWas++
			default:
				t.Fatalf("%q shows %v", events, digits)
			}
		}
	})
	if usual == 0 || asItWas == 0 {
		t.Errorf("%d numbers had the usual mask, and %d a start that went as it was", usual, asItWas)
	}
}

func TestNoStreamShowsBothEndsOfANumber(t *testing.T) {
	eachSplit(func(before, number string, cuts [2]int, pieces []string) {
		result := `{"id":1,"result":{"text":"` + before + number + ` ok"}}`
		for _, pause := range pauses {
			for _, events := range [][]string{append(eventForms["progress"].all(pieces...), result), append([]string{result}, eventForms["progress"].all(pieces...)...)} {
				seen, got := make(collector, len(before+number+" ok")), playSlowly(t, guard.MCP, pause, events)
				at := slices.Index(events, result)
				seen.see(0, got[at])
				seen.see(0, slices.Delete(slices.Clone(got), at, at+1)...)
				if digits := seen[len(before):][:len(number)]; !digits.within(3, 4) && !digits.within(cuts[1], 0) {
					t.Fatalf("%q shows %v", got, digits)
				}
			}
		}
	})
}

func TestAnAnswerShowsDigitsInDoubtOnlyIfTheHistoryHasThem(t *testing.T) {
	task := taskWith("INPUT_REQUIRED", "pay 450000")
	expect(t, []string{wholeAfter(recording(chunk("pay 450000")), masking, guard.A2A, task), whole(masking, guard.A2A, task)}, task, taskWith("INPUT_REQUIRED", "pay 450***"))
	expect(t, []string{wholeAfter(&script{end: errLedger}, masking, guard.A2A, taskWith("COMPLETED", "13812345678"))}, "refused")
}

func TestAStartIsHiddenOnceAMaskHasShownTheEnd(t *testing.T) {
	asks := status("INPUT_REQUIRED")
	s := recording(chunkOf("b", "13812345678 ok"), chunk("it is 138123"), asks)
	s.next = 1
	expect(t, s.play(masking, guard.A2A), chunk("it is 138***"), asks, "complete")
}
