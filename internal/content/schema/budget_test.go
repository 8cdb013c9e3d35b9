package schema

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func list(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

// numbered joins n texts, each with its number in it.
func numbered(format string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func nested(before, leaf, after string, depth int) string {
	return strings.Repeat(before, depth) + leaf + strings.Repeat(after, depth)
}

// filter is a recursive union. OP gives the schema of a node's operator, and more follows each reference.
func filter(op, more string) string {
	node := func(name string) string {
		return `{"type":"object","required":["op","args"],"properties":{"op":` + strings.ReplaceAll(op, "OP", name) +
			`,"args":{"type":"array","items":{"$ref":"#/$defs/filter"` + more + `}}}}`
	}
	return `{"$ref":"#/$defs/filter","$defs":{"filter":{"oneOf":[` + node("and") + `,` + node("or") + `,{"type":"string"}]}}}`
}

const (
	tagged   = `{"const":"OP"}`
	untagged = `{"enum":["OP","OP2"]}` // so only the memo helps
)

func counted(ctx context.Context, s *Schema, text string) (steps int64, _ error) {
	c := s.begin(ctx, "arguments", []byte(text))
	err := c.run([]byte(text), (*check).letterCase, (*check).conformity)
	return c.spent, err
}

func TestRecursiveUnionCostsAsMuchAtEachLevel(t *testing.T) {
	for _, schema := range []string{filter(tagged, ""), filter(untagged, ""), filter(untagged, `,"unevaluatedProperties":false`)} {
		s := compiled(t, schema)
		for _, depth := range []int{30, 250} {
			for leaf, valid := range map[string]bool{`"a"`: true, `1`: false} {
				for _, text := range []string{nested(`{"op":"or","args":[`, leaf, `]}`, depth), nested(`{"args":[`, leaf, `],"op":"or"}`, depth)} {
					if steps, err := counted(t.Context(), s, text); (err == nil) != valid || !valid && !isViolation(err) || steps > int64(200*depth) {
						t.Errorf("%.40s at depth %d under %s: %d steps, %v", text, depth, schema, steps, err)
					}
				}
			}
		}
	}
}

func TestLargeOrdinaryTextsAreWellWithinTheBudget(t *testing.T) {
	kinds := numbered(`{"properties":{"kind":{"const":%d},"id":{"type":"string"},"amount":{"multipleOf":0.01}},"required":["kind","id"]}`, 50)
	for schema, text := range map[string]string{
		filter(untagged, ""):                                `{"args":` + list(nested(`{"args":["a",`, `"a"`, `],"op":"or"}`, 30), 200) + `,"op":"or"}`,
		`{"items":{"oneOf":[` + kinds + `]}}`:               list(`{"id":"6222020000000000001","amount":1200.50,"kind":49}`, 10_000),
		`{"items":{"enum":[` + numbered("%d", 5000) + `]}}`: list("4999", 10_000),
		`{"uniqueItems":true}`:                              "[" + numbered(`{"a":[%d]}`, 10_000) + "]",
	} {
		if steps, err := counted(t.Context(), compiled(t, schema), text); err != nil || steps > stepsPerByte/2*int64(len(text)) || steps > budgetFor(t.Context(), len(text)).steps/3 {
			t.Errorf("%.60s: %d steps for %d bytes, %v", schema, steps, len(text), err)
		}
	}
}

// costly makes each item of a list cost a thousand steps.
var costly = `{"items":{"allOf":[` + numbered(`{"maxLength":%d}`, 1000) + `]}}`

func TestCheckPastItsBudgetIsNeitherValidNorInvalid(t *testing.T) {
	for _, c := range []struct {
		schema, text string
		want         error
	}{
		{`{"not":` + costly + `}`, list("1", 10_000), errSteps},
		{`{"anyOf":[true,` + costly + `]}`, list("{}", 10_000), errSteps}, // in the check of letter case alone
		{`{"not":{"$ref":"#"}}`, `1`, errNesting},
		{`{"unevaluatedItems":true,"anyOf":[{"$ref":"#"}]}`, list("1", 10_000), errMemory},
		{`{"items":{"$ref":"#"},"anyOf":[` + numbered(`{"maxLength":%d}`, 1000) + `]}`, nested("[", "", "]", 500), errMemory},
	} {
		if steps, err := counted(t.Context(), compiled(t, c.schema), c.text); !errors.Is(err, c.want) || steps > baseSteps+stepsPerByte*int64(len(c.text))+2*stepsPerLook {
			t.Errorf("%.60s: %d steps, %v", c.schema, steps, err)
		}
	}
}

func TestTheLargestBodyHasLittleMoreBudgetThanALargeOne(t *testing.T) {
	if steps, err := counted(t.Context(), compiled(t, costly), list("1", 2_000_000)); !errors.Is(err, errSteps) || steps > 35_000_000 {
		t.Errorf("%d steps, %v", steps, err)
	}
}

// A leaver is a caller that leaves once it has been asked so many times.
type leaver struct {
	context.Context
	asks int
}

func leavingAfter(t *testing.T, asks int) context.Context { return &leaver{t.Context(), asks} }

func (l *leaver) Err() error {
	if l.asks--; l.asks < 0 {
		return context.Canceled
	}
	return nil
}

func TestCheckStopsWhenTheCallerLeaves(t *testing.T) {
	for _, item := range []string{"1", "{}"} {
		steps, err := counted(leavingAfter(t, 5), compiled(t, `{"not":`+costly+`,"anyOf":[true,`+costly+`]}`), list(item, 2000))
		if !errors.Is(err, context.Canceled) || steps > 7*stepsPerLook {
			t.Errorf("%s: %d steps, %v", item, steps, err)
		}
	}
}

type load struct{ name, schema, text string }

// largeLoads have about 4 MB each, divided by shrink. The first two are always whole.
func largeLoads(shrink int) []load {
	const everything = `{"anyOf":[{"items":{"$ref":"#/$defs/n"}},{"items":{"$ref":"#/$defs/n"}}],"not":{"uniqueItems":true},` +
		`"unevaluatedItems":false,"$defs":{"n":{"minimum":0,"multipleOf":1}}}`
	return []load{
		{"nested", `{"type":"object"}`, `{"a":` + list(nested(`{"a":[`, "1", `]}`, 100), 4800) + `}`},
		{"tiny", `{"items":{"type":"number"}}`, list("1", 2_000_000)},
		{"brackets", `{"items":{"$ref":"#"}}`, list(nested("[", "", "]", 500), 4000/shrink)},
		{"tiny-with-everything", everything, `["\n",` + list("7", 2_000_000/shrink)[1:]},
		{"members", `{"properties":{"a":{}},"propertyNames":{"maxLength":9},"unevaluatedProperties":{"const":0}}`, "{" + numbered(`"\n%d":0`, 300_000/shrink) + "}"},
		{"unique", `{"uniqueItems":true}`, "[" + numbered("%d", 500_000/shrink) + "]"},
		{"failing", `{"contains":{"required":["a"]},"minContains":0}`, list("{}", 1_000_000/shrink)},
		{"string", `{"minLength":1,"allOf":[{"pattern":"^(?!b)"},{"pattern":"^(?!c)"},{"pattern":"^(?!d)"}]}`, `"\n中` + strings.Repeat("a", 4_000_000/shrink) + `"`},
		{"filter", filter(untagged, ""), `{"args":` + list(nested(`{"args":[`, `"a"`, `],"op":"or"}`, 30), 6000/shrink) + `,"op":"or"}`},
	}
}

func TestMemoryIsWithinTenTimesTheText(t *testing.T) {
	for _, l := range largeLoads(20) {
		s, text := compiled(t, l.schema), []byte(l.text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := s.CheckSpelt(t.Context(), "arguments", text)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > 10*uint64(len(text)) {
			t.Errorf("%s: %d bytes allocated for %d, %v", l.name, allocated, len(text), err)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, l := range append(largeLoads(1),
		load{"small", `{"required":["customer"],"properties":{"customer":{"pattern":"^C\\d+$"},"days":{"maximum":90}}}`, `{"customer":"C1","days":30}`},
		load{"depth-30", filter(tagged, ""), nested(`{"op":"or","args":[`, `"a"`, `]}`, 30)},
		load{"depth-30-invalid", filter(tagged, ""), nested(`{"op":"or","args":[`, `1`, `]}`, 30)},
		load{"over-budget", costly, list("1", 2_000_000)},
	) {
		b.Run(l.name, func(b *testing.B) {
			s, text := compiled(b, l.schema), []byte(l.text)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				_ = s.CheckSpelt(b.Context(), "arguments", text)
			}
		})
	}
}
