package parsers

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/masks"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

func guardOf(dialect *guard.Dialect, action guard.Action) *guard.Guard {
	rule := guard.Rule{Detectors: []guard.Detector{guard.Card, guard.IDNumber, guard.Mobile}, Paths: []guard.Path{{"a", "b"}}, Action: action}
	policy := guard.Policy{Rules: []guard.Rule{rule}, Binary: guard.Block}
	return policy.For(new(call.Call), dialect, false)
}

// A recording is a task's events, read from a cursor.
type recording struct {
	events []string
	cursor int
}

func (r *recording) Next(relay.Driver) (*envelope.Event, *relay.End) {
	if r.cursor == len(r.events) {
		return nil, relay.Complete
	}
	r.cursor++
	event := &envelope.Event{Cursor: envelope.Cursor{Seq: uint64(r.cursor)}}
	event.Data = []byte(r.events[r.cursor-1])
	return event, nil
}

func (*recording) Close() {}

func (r *recording) screened(action guard.Action) (events []string) {
	answer := &relay.Answer{Source: r}
	_ = guardOf(guard.A2A, action).Screen(context.Background(), answer, guard.Origin{Past: func(before *envelope.Event, visit func([]byte)) error {
		for _, data := range r.events[:before.Cursor.Seq-1] {
			visit([]byte(data))
		}
		return nil
	}})
	for event, _ := answer.Source.Next(nil); event != nil; event, _ = answer.Source.Next(nil) {
		events = append(events, string(event.Data))
	}
	return events
}

var (
	// masked is a group of digits that a mask has broken up.
	masked = regexp.MustCompile(`[\d０-９]*\*[\d０-９*]*`)
	// escape can lengthen a group, and the reference knows none.
	escape = regexp.MustCompile(`\\u|%[[:xdigit:]]{2}|&[#\w]+;`)
	// mayLabel is true of all but digits, punctuation, and a few letters that spell no label, unit or hash.
	mayLabel = regexp.MustCompile(`[^\d０-９\s{}[\]",:;()+_/nX号-]`)
	// fraction is no number of the guard's, in what may be JSON.
	fraction = regexp.MustCompile(`\.[-+.\w]*`)
)

// leakIn returns a number or an a.b that a client can read in a decoded value.
func leakIn(value any, parent string, mark func([]rune, []bool)) (leak string) {
	switch value := value.(type) {
	case json.Number:
		whole, _, _ := strings.Cut(string(value), ".")
		return leakIn(whole, parent, mark)
	case []any:
		for _, item := range value {
			leak += leakIn(item, parent, mark)
		}
	case object:
		for name, member := range value {
			if parent == "a" && name == "b" && member != nil && member != "****" {
				return "a.b"
			}
			leak += numberIn(name, mark) + leakIn(member, name, mark)
		}
	case string:
		if strings.ContainsAny(value, `{["`) && json.Valid([]byte(value)) {
			return leakIn(decode([]byte(value)), parent, mark)
		}
		return numberIn(value, mark)
	}
	return leak
}

func numberIn(text string, mark func([]rune, []bool)) string {
	if strings.ContainsAny(text, `{["`) {
		text = fraction.ReplaceAllString(text, ",")
	}
	rest := []rune(masked.ReplaceAllString(text, ","))
	hidden := make([]bool, len(rest))
	if mark(rest, hidden); slices.Contains(hidden, true) && !escape.MatchString(text) {
		return text
	}
	return ""
}

func FuzzGuardAnswer(f *testing.F) {
	for _, seed := range []string{
		`{"a":[{"b":{"x":1},"c":2}],"13812345678":[6222021234567894,"卡 6222 0212 3456 7894。"],"n":-13812345678.5}`,
		`{"result":{"content":[{"text":"{\"a\":{\"c\":\"\\u0031\u00338-1234-5678\",\"b\":[]}}"},{"data":""},{"text":"11010519491231002X"}]}}`,
		`{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"},"artifacts":[{"parts":[{"text":"6222 02"},{"text":"{\"a\":{\"b\":\"6222\\u003"}]}]}}`,
		`{"artifactUpdate":{"append":true,"artifact":{"artifactId":"x","parts":[{"text":"5678 or \uff11381234"}]}}}`,
		`["[13812345678]", "see {\"a\": {\"b\": 1, ", "\"13812345678\""]`,
		`call 13812345678 {"a":{"b":`,
		`{"n":[13812345678,"4111 1111 1111 1111;110105491231002",{"138-1234-5678":"号11010519491231002X"}]}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		_, isNumber := decode([]byte(given)).(json.Number) // which alone is masked as text
		isJSON := json.Valid([]byte(given)) && utf8.ValidString(given) && !isNumber
		mark := masks.MarkHidden
		if mayLabel.MatchString(given) { // the reference knows no labels
			mark = masks.MarkCertain
		}
		staysValid := func(got string) {
			if !utf8.ValidString(got) || isJSON && !json.Valid([]byte(got)) {
				t.Fatalf("it became %s", got)
			}
		}
		for _, action := range []guard.Action{guard.Mask, guard.Remove} {
			for _, dialect := range []*guard.Dialect{guard.Plain, guard.A2A, guard.MCP} {
				answer := &relay.Answer{Status: 200, Body: []byte(given)}
				if guardOf(dialect, action).Screen(t.Context(), answer, guard.Origin{}) != nil {
					continue
				}
				staysValid(string(answer.Body))
				// The other protocols spare their IDs, and removing may join digits that were apart.
				if dialect == guard.Plain && isJSON && action == guard.Mask {
					if leak := leakIn(decode(answer.Body), "", mark); leak != "" {
						t.Fatalf("%s shows %s", answer.Body, leak)
					}
				}
			}
			if isJSON { // as all that a ledger records
				for _, event := range (&recording{events: []string{given, given}}).screened(action) {
					staysValid(event)
				}
			}
		}
	})
}

// hidesAtLeast reports whether two texts differ only in further digits that the first has masked.
// The reference knows no wide gaps, and no number that loses its last digits for being cut near its start.
func hidesAtLeast(got, want string) bool {
	return slices.EqualFunc([]rune(got), []rune(want), func(g, w rune) bool { return g == w || g == '*' && (unicode.IsDigit(w) || w == 'X') })
}

// FuzzGuardChunks spells a text in few characters, so that most inputs come close to a number.
func FuzzGuardChunks(f *testing.F) {
	alphabet := []rune("0123456789 -X,号１３８")
	for _, seed := range []string{"号138-1234-5678,6222 0212 3456 7894", "138--1234--5678 6222,0212,3456,7894  13812345678", "11010519491231002X 0086１３８12345678"} {
		var letters []byte
		for _, r := range seed {
			letters = append(letters, byte(slices.Index(alphabet, r)))
		}
		f.Add(letters, []byte{4, 0, 1, 9}, uint8(2))
	}
	chunk := func(text []rune) string {
		return fmt.Sprintf(`{"artifactUpdate":{"append":true,"artifact":{"artifactId":"x","parts":[{"text":"%s"}]}}}`, string(text))
	}
	const done = `{"statusUpdate":{"status":{"state":"TASK_STATE_COMPLETED"}}}`
	f.Fuzz(func(t *testing.T, letters, sizes []byte, cursor uint8) {
		var text []rune
		for _, letter := range letters[:min(len(letters), 128)] {
			text = append(text, alphabet[int(letter)%len(alphabet)])
		}
		hidden := make([]bool, len(text))
		masks.MarkHidden(text, hidden)
		var given, want []string
		for _, size := range append(sizes[:min(len(sizes), 128):min(len(sizes), 128)], 255) { // more would not be waited for
			piece := text[:min(len(text), int(size))]
			given = append(given, chunk(piece))
			masks.MarkHidden(piece, hidden) // a receiver sees each chunk alone too
			for i := range piece {
				if hidden[i] {
					piece[i] = '*'
				}
			}
			want, text, hidden = append(want, chunk(piece)), text[len(piece):], hidden[len(piece):]
		}
		given, want = append(given, done), append(want, done)
		for _, from := range []int{0, int(cursor) % len(given)} {
			if got := (&recording{given, from}).screened(guard.Mask); !slices.EqualFunc(got, want[from:], hidesAtLeast) {
				t.Fatalf("from %d of %s\ngot  %s\nwant %s", from, given, got, want[from:])
			}
		}
	})
}
