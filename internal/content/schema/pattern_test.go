package schema

import (
	"context"
	"errors"
	"strings"
	"testing"
)

func matching(pattern string) string { return `{"pattern":` + quote(pattern) + `}` }

func TestPatternsAreECMAScript(t *testing.T) {
	type texts = []string
	for _, c := range []struct {
		pattern   string
		fit, miss texts
	}{
		{`^(?!\.)[\w.]+@[a-z.]+$`, texts{"a.b@c.cn"}, texts{".a@c.cn", "é@c.cn", "a@c.cn\n"}},
		{`^[\u4e00-\u9fa5]{2,20}$`, texts{"张三"}, texts{"张", "ab"}},
		{`^.{1,2000}$`, texts{strings.Repeat("😀", 2000)}, texts{"", strings.Repeat("a", 2001), "a\n"}},
		{`^(\p{Extended_Pictographic}|\p{Emoji_Component})+$`, texts{"😀👍🏽"}, texts{"a", "中"}},
		{`^[0-9a-f]{2}\b-[0-9a-f]{2}$`, texts{"0a-ff"}, texts{"0a_ff"}},
		{`^P(?!.*W)(?=\d)(\d+Y)?(\d+D)?$`, texts{"P1Y2D"}, texts{"P", "P1W"}},
		{`^\s$`, texts{"\v", "\u00a0", "\u3000", "\ufeff", "\u2028"}, texts{"\u0085", "\u200b"}},
		{`^[^\S]$`, texts{"\u3000"}, texts{"a", "😀"}},
		{`^.$`, texts{"😀", "\u0085"}, texts{"\n", "\r", "\u2028", "\u2029"}},
		{`^\d\w$`, texts{"1_"}, texts{"٣a", "1é", "1a\n"}},
		{`^\D\W$`, texts{"٣é"}, texts{"1é", "a_"}},
		{`a\b`, texts{"aé"}, texts{"ab"}},
		{`^\p{Script=Han}\P{L}$`, texts{"中1"}, texts{"a1", "中a"}},
		{`^[^]$`, texts{"\n", "😀"}, texts{""}},
		{`[]`, nil, texts{"", "a"}},
		{`^\uD83D\uDE00[\u{1F601}-\u{1F603}]$`, texts{"😀😂"}, texts{"😀😀"}},
		{`^[^\uD800-\uDFFF]\uD83D?$`, texts{"😀", "\ufffd"}, texts{"a\ufffd"}},
		{`\v*[^😀]{2}`, texts{"😁a"}, texts{"😀a"}},
		{`^\cJ\0\x41[\b]$`, texts{"\n\x00A\b"}, texts{"\n\x00Ab"}},
		{`^a{02}b{,1}]$`, texts{"aab{,1}]"}, texts{"a{02}b{,1}]"}},
		{`^[\w-.]\-\_\s$`, texts{"--_\u3000", ".-_ "}, texts{",-_ "}},
		{`^(?<x>a|b)\k<x>\1\x30(?<!b0)$`, texts{"aaa0"}, texts{"aab0", "bbb0"}},
		{`^` + strings.Repeat(`(a)`, 12) + `\12$`, texts{strings.Repeat("a", 13)}, texts{strings.Repeat("a", 12) + "\n"}},
	} {
		for _, pattern := range []string{c.pattern, `(?=)` + c.pattern} { // by each engine
			s := compiled(t, matching(pattern))
			for i, text := range append(c.fit, c.miss...) {
				if err := s.Check(t.Context(), "it", []byte(quote(text))); (err == nil) != (i < len(c.fit)) || err != nil && !isViolation(err) {
					t.Errorf("%s on %+.40q: got %v", pattern, text, err)
				}
			}
		}
	}
}

func TestPatternsThatOnlyRE2ReadsKeepTheirMeaning(t *testing.T) {
	checkSamples(t,
		sample{matching(`^\p{Han}+$`), `"张三"`, `"p{Han}"`},
		sample{matching(`(?i)\Acny\z`), `"CNY"`, `"Acnyz"`},
		sample{matching(`^[[:alpha:]]\pN\x{4e2d}$`), `"a1中"`, `"a]1中"`},
	)
	for _, pattern := range []string{`(`, `[a`, `a\`, `[b-a]`, `\p{Nothing}`, `a\Z`, `(?>a)`, `\u{110000}`, `(?=a)\2`} {
		if _, err := Compile([]byte(matching(pattern))); err == nil {
			t.Errorf("%s was taken", pattern)
		}
	}
}

func TestPatternThatCannotTellRefusesWhereverItIs(t *testing.T) {
	const pattern = `"^(?=a)(a|aa)+\\1$"`
	text := `"` + strings.Repeat("a", 80) + `!"`
	for schema, text := range map[string]string{
		`{"pattern":` + pattern + `}`:                     text,
		`{"not":{"pattern":` + pattern + `}}`:             text,
		`{"if":{"pattern":` + pattern + `},"then":false}`: text,
		`{"oneOf":[true,{"pattern":` + pattern + `}]}`:    text,
		`{"patternProperties":{` + pattern + `:false}}`:   `{` + text + `:1}`,
		`{"patternProperties":{` + pattern + `:true}}`:    `{` + text + `:{}}`,
		`{"not":{"pattern":"^(?=a)(?:(a)|b)*$"}}`:         `"` + strings.Repeat("a", 1<<20) + `"`,
	} {
		if err := checked(t, schema, text); !errors.Is(err, ErrBudget) || strings.Contains(err.Error(), "aaa") {
			t.Errorf("%s: got %v", schema, err)
		}
	}
}

func TestPatternsShareOneAllowance(t *testing.T) {
	for schema, text := range map[string]string{
		`{"items":{"not":{"pattern":"(?=b)"}}}`: list(`"a"`, 100_000),
		`{"not":{"pattern":"[a-z]{1000}!"}}`:    `"` + strings.Repeat("a", 1<<20) + `"`,
	} {
		c := compiled(t, schema).begin(t.Context(), "it", []byte(text))
		c.patternTime = 1000
		if err := c.run([]byte(text), (*check).conformity); !errors.Is(err, errPatternTime) {
			t.Errorf("%s: got %v", schema, err)
		}
	}
}

func TestLongTextIsMatchedWholeUnlessTheCallerLeaves(t *testing.T) {
	s, long := compiled(t, matching(`^(?:[A-Za-z0-9+/]{4})*$`)), strings.Repeat("abcd", 50_000)
	if err := s.Check(t.Context(), "it", []byte(`"`+long+`"`)); err != nil {
		t.Error(err)
	}
	if err := s.Check(t.Context(), "it", []byte(`"`+long+`a"`)); !isViolation(err) {
		t.Errorf("got %v", err)
	}
	if err := compiled(t, matching(`[a-z]{1000}!`)).Check(leavingAfter(t, 3), "it", []byte(`"`+long+`"`)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
