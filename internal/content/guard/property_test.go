package guard_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/masks"
)

const seeds = 400

func TestAnyEscapingIsMaskedAsTheReferenceSaysAndNoOtherByteChanges(t *testing.T) {
	changed := 0
	for seed := range seeds {
		w := newWriter(seed)
		text, layers := w.text(), 1+w.IntN(4)
		hidden, spelt := make([]bool, len(text)), w.spellEach(text, layers)
		masks.MarkHidden(text, hidden)
		before, after := `{"t": "`, `" }`
		for range layers - 1 {
			before, after = `{"t":"`+w.escape(before), w.escape(after)+`"}`
		}
		given, want := before+strings.Join(spelt, "")+after, before+starred(spelt, hidden)+after
		if got := whole(masking, guard.Plain, given); got != want {
			t.Fatalf("seed %d: %q\ngot  %s\nwant %s", seed, string(text), got, want)
		} else if got != given {
			changed++
		}
	}
	if changed < seeds/2 || changed == seeds {
		t.Errorf("%d of %d texts had a number", changed, seeds)
	}
}

// cuts returns where the pieces of so many things start, and the end.
func (w writer) cuts(length int) []int {
	cuts, longest := []int{0}, 1+w.IntN(24)
	for at := 0; at < length; cuts = append(cuts, at) {
		at = min(length, at+w.IntN(longest+1))
	}
	return cuts
}

func TestAnySplitIsMaskedAsTheReferenceSaysFromAnyCursor(t *testing.T) {
	usual := 0
	for seed := range seeds {
		w := newWriter(seed)
		text := w.text()
		hidden, spelt, cuts := make([]bool, len(text)), w.spellEach(text, 1), w.cuts(len(text))
		masks.MarkHidden(text, hidden)
		var given, want, givenParts, wantedParts []string
		for i, to := range cuts[1:] {
			from := cuts[i]
			masks.MarkHidden(text[from:to], hidden[from:to]) // a receiver sees each chunk alone too
			piece, masked := strings.Join(spelt[from:to], ""), starred(spelt[from:to], hidden[from:to])
			given, want = append(given, chunk(piece)), append(want, chunk(masked))
			givenParts, wantedParts = append(givenParts, piece), append(wantedParts, masked)
			if other := w.pick("", "", working, chunkOf("b", "7.")); other != "" {
				given, want = append(given, other), append(want, other)
			}
		}
		given, want = append(given, done), append(want, done, "complete")
		got := recording(given...).play(masking, guard.A2A)
		if slices.Equal(got, want) {
			usual++
		} else if !slices.EqualFunc(got, want, hidesAtLeast) { // a number cut near its start loses its last digits too
			expect(t, got, want...)
		}
		for _, cursor := range []int{w.IntN(len(given)), w.IntN(len(given))} {
			s := recording(given...)
			s.next = cursor
			expect(t, s.play(masking, guard.A2A), got[cursor:]...)
		}
		task := func(parts []string) string { return taskWith("COMPLETED", strings.Join(parts, `"},{"text":"`)) }
		if expect(t, []string{whole(masking, guard.A2A, task(givenParts))}, task(wantedParts)); t.Failed() {
			t.Fatalf("seed %d: %q", seed, string(text))
		}
	}
	if usual < seeds/2 {
		t.Errorf("only %d of %d texts had the usual masks", usual, seeds)
	}
}

// hidesAtLeast reports whether two events differ only in further digits that the first has masked.
func hidesAtLeast(got, want string) bool {
	plain := func(event string) []rune {
		return []rune(texts.ReplaceAllStringFunc(event, func(member string) string { return string(jsonscan.Text([]byte(member[len(`"text":`):]))) }))
	}
	return slices.EqualFunc(plain(got), plain(want), func(g, w rune) bool { return g == w || g == '*' && (unicode.IsDigit(w) || w == 'X' || w == 'Ｘ') })
}

// Here the text is JSON itself, chunks end within its escapes, and turns end within numbers.
func TestNoInterruptionShowsADigitThatAMaskHides(t *testing.T) {
	for seed := range seeds {
		w := newWriter(seed)
		text := w.text()
		hidden, spelt := make([]bool, len(text)), w.spellEach(text, 1)
		masks.MarkHidden(text, hidden)
		always := make([]bool, len(text))
		masks.MarkUnionPay(text, always)
		masks.MarkPastSixth(text, always)
		var inner []rune
		charsBefore := map[int]int{}
		for i, spelling := range spelt {
			inner = append(inner, []rune(spelling)...)
			charsBefore[len(inner)] = i + 1
		}
		s, cuts, seen := recording(), w.cuts(len(inner)), ""
		for i, to := range cuts[1:] {
			s.events = append(s.events, chunk(w.escape(string(inner[cuts[i]:to]))))
			if to < len(inner) && (charsBefore[to] == 0 || w.IntN(3) > 0) {
				continue
			}
			// Only a turn that ends by a number's sixth digit shows its start, as that is taken for an amount.
			for at := charsBefore[to] - 1; at >= 0 && !always[at] && (hidden[at] || text[at] == ' ' || text[at] == '-'); at-- {
				hidden[at] = false
			}
			got := s.play(masking, guard.A2A) // a turn ends, and the next has a stream of its own
			for _, event := range got[:len(got)-1] {
				for part := range jsonscan.Elements(jsonscan.Get([]byte(event), "artifactUpdate", "artifact", "parts")) {
					seen += string(jsonscan.Text(jsonscan.Get(part, "text")))
				}
			}
		}
		var shown string
		if err := json.Unmarshal([]byte(`"`+seen+`"`), &shown); err != nil || utf8.RuneCountInString(shown) != len(text) {
			t.Fatalf("seed %d: %s became %s: %v", seed, string(inner), seen, err)
		}
		for i, r := range []rune(shown) {
			if r != '*' && (hidden[i] || r != text[i]) {
				t.Fatalf("seed %d: %q became %q", seed, string(text), shown)
			}
		}
	}
}

// A wrapped value travels as JSON in a string.
type wrapped struct{ any }

func (w writer) value(depth int) any {
	switch kind := w.IntN(6); {
	case depth > 0 && kind < 3:
		object := map[string]any{}
		for range w.IntN(4) {
			object[w.pick("a", "b", "c", "姓名")] = w.value(depth - 1)
		}
		if kind == 0 && len(object) > 0 {
			return wrapped{object}
		}
		return object
	case depth > 0 && kind == 3:
		return []any{w.value(depth - 1), w.value(depth - 1)}
	}
	return []any{json.Number("1" + w.digits(25)), "a,b}", true}[w.IntN(3)]
}

func (w writer) encode(value any) string {
	var items []string
	pad := func(text string) string { return w.pick("", " ") + text + w.pick("", "\n") }
	switch value := value.(type) {
	case wrapped:
		return `"` + w.escape(w.encode(value.any)) + `"`
	case []any:
		for _, item := range value {
			items = append(items, pad(w.encode(item)))
		}
		return "[" + strings.Join(items, ",") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			items = append(items, pad(w.encode(name))+":"+pad(w.encode(value[name])))
		}
		return "{" + strings.Join(items, ",") + "}"
	case string:
		return `"` + w.escape(value) + `"`
	}
	return fmt.Sprint(value)
}

// decode also opens the objects within strings. With rules, it removes each a.b and masks each 姓名.
func decode(t *testing.T, text string, rules bool) any {
	var open func(value any, parent string) any
	parse := func(text, parent string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.UseNumber(); decoder.Decode(&value) != nil || !json.Valid([]byte(text)) {
			t.Fatalf("%s is not JSON", text)
		}
		return open(value, parent)
	}
	open = func(value any, parent string) any {
		switch value := value.(type) {
		case string:
			if strings.HasPrefix(value, "{") {
				return wrapped{parse(value, parent)}
			}
		case []any:
			for i := range value {
				value[i] = open(value[i], parent)
			}
		case map[string]any:
			for name := range value {
				if value[name] = open(value[name], name); rules && name == "姓名" {
					value[name] = "****"
				} else if rules && parent == "a" && name == "b" {
					delete(value, name)
				}
			}
		}
		return value
	}
	return parse(text, "")
}

func TestPathsActAsTheyWouldOnTheDecodedValue(t *testing.T) {
	p := policy(at("a.b", guard.Remove), at("姓名", guard.Mask))
	for seed := range seeds {
		w := newWriter(seed)
		given := w.encode(map[string]any{"a": w.value(4)})
		got, want := whole(p, guard.Plain, given), decode(t, given, true)
		if untouched := reflect.DeepEqual(decode(t, given, false), want); !reflect.DeepEqual(decode(t, got, false), want) || untouched && got != given {
			t.Fatalf("seed %d: %s\nbecame %s", seed, given, got)
		}
	}
}
