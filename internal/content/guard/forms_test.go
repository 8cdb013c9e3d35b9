package guard_test

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// textOf joins the texts of events, or of an answer's parts.
func textOf(view ...string) (text string) {
	for _, piece := range texts.FindAllStringSubmatch(strings.Join(view, ""), -1) {
		text += string(jsonscan.Text([]byte(`"` + piece[1] + `"`)))
	}
	return text
}

// inPieces returns a text as the receiver has it, for each way in which its pieces can travel. A refusal ends it.
func inPieces(w writer, p *guard.Policy, pieces ...string) map[string]string {
	var escaped []string
	for _, piece := range pieces {
		escaped = append(escaped, w.escape(piece))
	}
	stream := func(got []string) string { return textOf(got...) + strings.TrimSuffix(got[len(got)-1], "complete") }
	answer := func(got string) string { return textOf(got) + strings.Repeat("denied", strings.Count(got, "refused")) }
	chunks, parts := append(eventForm{wrap: chunk}.all(escaped...), done), strings.Join(escaped, `"},{"text":"`)
	resumed := recording(chunks...)
	first := recording(chunks...).play(p, guard.A2A)
	resumed.next = w.IntN(len(first) - 1 + strings.Count(first[0], "denied"))
	return map[string]string{
		"chunks":          stream(first),
		"resumed chunks":  stream(append(first[:resumed.next:resumed.next], resumed.play(p, guard.A2A)...)),
		"status messages": stream(recording(append(eventForm{wrap: says}.all(escaped...), done)...).play(p, guard.A2A)),
		"progress":        stream(live(eventForms["progress"].all(escaped...)...).play(p, guard.MCP)),
		"plain events":    strings.TrimSuffix(strings.Join(live(pieces...).play(p, guard.Plain), ""), "complete"),
		"a task's parts":  answer(whole(p, guard.A2A, taskWith("COMPLETED", parts))),
		"its history":     answer(whole(p, guard.A2A, taskSaying("COMPLETED", escaped))),
		"MCP content":     answer(whole(p, guard.MCP, `{"result":{"content":[{"text":"`+parts+`"}]}}`)),
	}
}

func (w writer) split(text string) (pieces []string) {
	runes := []rune(text)
	cuts := w.cuts(len(runes))
	for i, to := range cuts[1:] {
		pieces = append(pieces, string(runes[cuts[i]:to]))
	}
	return pieces
}

func TestANumberSpeltDigitByDigitIsMaskedWhereverItIsCut(t *testing.T) {
	for given, want := range map[string]string{
		"it is 1 3 8 1 2 3 4 5 6 7 8 or so":                           "it is 1 3 8 * * * * 5 6 7 8 or so",
		"1. 1-3-8-1-2-3-4-5-6-7-8\n2. none":                           "1. 1-3-8-*-*-*-*-5-6-7-8\n2. none",
		"6 2 2 2 0 2 1 2 3 4 5 6 7 8 9 4 12/28":                       "6 2 2 * * * * * * * * * 7 8 9 4 12/28",
		"1 1 0 1 0 5 1 9 4 9 1 2 3 1 0 0 2 X":                         "1 1 0 * * * * * * * * * * * 0 0 2 X",
		"电话：1,3,8,1,2,3,4,5,6,7,8。":                                   "电话：1,3,8,*,*,*,*,5,6,7,8。",
		"幺 三 八 一 二 三 四 五 六 七 八":                                       "幺 三 八 * * * * 五 六 七 八",
		"One three eight, oh two three four, five six seven eight.":   "One three eight, * * * *, five six seven eight.",
		"on one-three-eight-one-two-three-four-five-six-seven-eight,": "on one-three-eight-*-*-*-*-five-six-seven-eight,",
		"scores 1,3,8,1,2,3,4,5,6,7,8":                                unchanged,
		"1 3 8 1 2 3 4 5 6 7 8 9 0":                                   unchanged,
		"one three eight one two three four five six seven eighty":    unchanged,
	} {
		if want == unchanged {
			want = given
		}
		expectWhole(t, masking, guard.Plain, map[string]string{given: want})
		for at := range given {
			if got := live(given[:at], given[at:]).play(masking, guard.Plain); got[0]+got[1] != want && want != given && at > strings.Index(given, "：")+len("：") {
				t.Errorf("got %q, want %s", got, want)
			}
		}
	}
}

func TestPathsAreFollowedThroughJSONInPieces(t *testing.T) {
	p := policy(at("a.b", guard.Remove), at("姓名", guard.Mask))
	var withoutNulls func(value any) any
	withoutNulls = func(value any) any {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				withoutNulls(item)
			}
		case map[string]any:
			for name, member := range value {
				if withoutNulls(member) == nil {
					delete(value, name)
				}
			}
		}
		return value
	}
	changed := 0
	for seed := range seeds {
		w := newWriter(seed)
		value := map[string]any{"a": w.value(4), "c": w.value(2)}
		if plain, _ := json.Marshal(value); strings.Contains(string(plain), "{}") { // as a wrapped value comes out
			continue
		}
		given := w.encode(value)
		want := decode(t, given, true)
		if !reflect.DeepEqual(decode(t, given, false), want) {
			changed++
		}
		for way, got := range inPieces(w, p, w.split(given)...) {
			if !json.Valid([]byte(got)) || !reflect.DeepEqual(withoutNulls(decode(t, got, false)), want) {
				t.Fatalf("seed %d, as %s: %s\nbecame %s", seed, way, given, got)
			}
		}
	}
	if changed < seeds/20 {
		t.Errorf("the rules changed only %d texts", changed)
	}
}

func TestAPathsValueNeverLeavesInAnyFormat(t *testing.T) {
	p := policy(at("owner.income", guard.Mask))
	for seed, text := range slices.Repeat([]string{
		"<owner><income>777</income></owner>", `<ns:income unit="CNY">777</ns:income>`, `<owner income="777"/>`, "<tr><th>income</th><td>777</td></tr>",
		"name,income\nLi,777\n", "\ufeff\"income\";\"name\"\r\n\"777\";\"Li\"", "| name | income |\n|---|---|\n| Li | 777 |", "income\tname\n777\tLi",
		"owner:\n  income: 777", "{'owner': {'income': 777}}", "name=Li&income=777",
		"{\"owner\":{\"a\":1, // yearly\n\"income\":777}}", `start with {" as in {"owner":{"income":777}}`, `{"t":"{\"owner\":{\"income\":777}}"}`,
		"Here it is:\n```json\n{\"owner\": {\"income\": [777]}}\n```",
	}, 20) {
		w := newWriter(seed)
		views := inPieces(w, p, w.split(text)...)
		views["a body"], views["a member"] = whole(p, guard.Plain, text), whole(p, guard.Plain, `{"t":"`+w.escape(text)+`"}`)
		for way, got := range views {
			if strings.Contains(got, "7") && !strings.Contains(got, `\u`) || strings.Contains(got, "777") {
				t.Errorf("seed %d: as %s, %q became %q", seed, way, text, got)
			}
		}
	}
	for _, text := range []string{"Her name, income, and age are on file.\nAsk us.", "net_income,name\n1,Li\n", "We checked her income: it is fine.", `{"guarantor":{"income":1},"required":["name","income"]}`} {
		w := newWriter(0)
		for way, got := range inPieces(w, p, w.split(text)...) {
			if got != text {
				t.Errorf("as %s, %q became %q", way, text, got)
			}
		}
	}
	expect(t, live("name,income", "Li,777").play(p, guard.Plain), "denied")
	expectWhole(t, p, guard.MCP, map[string]string{`{"result":{"tools":[{"description":"Args:\n  income: yearly"}]}}`: unchanged})
}

func TestTextInBase64IsInspected(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(spell(text))) }
	p := policy(detecting(guard.Mask), at("pin", guard.Remove))
	for given, want := range map[string]string{"卡号\nCARD\n": "卡号\nMASKED\n", `{"pin":1,"n":"CARD"}`: `{"n":"MASKED"}`, "nothing to hide\n": "nothing to hide\n"} {
		for dialect, forms := range map[*guard.Dialect][]string{
			guard.A2A:   {`{"message":{"parts":[{"raw":"BYTES"}]}}`, `{"message":{"parts":[{"url":"data:text/csv;base64,BYTES"}]}}`},
			guard.MCP:   {`{"result":{"contents":[{"blob":"BYTES"}]}}`, `{"result":{"content":[{"text":"[it](data:;base64,BYTES)\n"}]}}`},
			guard.Plain: {`{"file":"BYTES"}`, "BYTES"},
		} {
			for _, form := range forms {
				expectWhole(t, p, dialect, map[string]string{strings.Replace(form, "BYTES", encode(given), 1): strings.Replace(form, "BYTES", encode(want), 1)})
			}
		}
	}
	picture := "data:image/png;base64," + encode("\x89PNG")
	expectWhole(t, masking, guard.MCP, map[string]string{
		`{"result":{"content":[{"text":"![](` + picture + `)"}]}}`:                 "refused",
		`{"result":{"contents":[{"blob":"` + encode("%PDF-1.4 <3133>\n") + `"}]}}`: "refused",
		`{"result":{"tools":[{"icons":[{"src":"` + picture + `"}]}]}}`:             unchanged,
		`{"result":{"nextCursor":"` + encode("after CARD") + `"}}`:                 unchanged,
		`{"result":{"contents":[{"blob":"` + encode("it ends in 138123") + `"}]}}`: unchanged,
	})
	expectWhole(t, masking, guard.A2A, map[string]string{`{"message":{"parts":[{"raw":"` + encode("it goes on from 138123") + `"}]}}`: "refused"})

	url := "data:text/plain;base64," + encode("it is 13812345678")
	for at := 1; at < len(url)-len("c4="); at++ {
		if got := textOf(recording(chunk(url[:at]), chunk(url[at:]), done).play(masking, guard.A2A)...); got == url {
			t.Errorf("cut at %d, it passed", at)
		}
	}
}
