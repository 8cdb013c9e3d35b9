package schema

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A generator draws schemas and values from so few names and numbers that they often meet.
type generator struct {
	*rand.Rand
	draft string
}

func (g generator) oneOf(choices string) string {
	all := strings.Fields(choices)
	return all[g.IntN(len(all))]
}

func (g generator) some(least, most int, draw func() string) string {
	parts := make([]string, least+g.IntN(most-least+1))
	for i := range parts {
		parts[i] = draw()
	}
	return strings.Join(parts, ",")
}

// members draws distinct names, each followed by what draw gives.
func (g generator) members(least int, names string, draw func() string) string {
	all := strings.Fields(names)
	g.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return g.some(least, min(3, len(all)), func() (member string) {
		member, all = `"`+all[0]+`"`+draw(), all[1:]
		return member
	})
}

func (g generator) number() string {
	return g.oneOf("0 -0.0 1 1.0 10e-1 2 3 -1 -2.50 0.5 0.05 1.5 15E-1 12 1e+2 100.00 0.3 12345678901234567890 12345678901234567891")
}

func (g generator) value(depth int) string {
	inner := func() string { return g.value(depth - 1) }
	switch n := g.IntN(8); {
	case depth > 0 && n < 3:
		return "{ " + g.members(0, `a \u0062 c ab`, func() string { return " : " + inner() }) + "}"
	case depth > 0 && n < 5:
		return "[" + g.some(0, 4, inner) + "\n]"
	case n%2 == 0:
		return g.number()
	}
	return g.oneOf(`null true false "" "a" "\u0061" "ab" "b\"\\" "中😀" "\ud83d\ude00" "1"`)
}

// schema refers to the root only below a child, so that no reference leads back to itself.
func (g generator) schema(depth int, below bool) string {
	if depth == 0 || g.IntN(8) == 0 {
		if below && g.IntN(3) == 0 {
			return `{"$ref":"#"}`
		}
		return g.oneOf(`true true false {} {"type":"number"} {"type":"object"} {"const":1} {"enum":["a"]}`)
	}
	return "{" + g.keywords(depth, below) + "}"
}

func (g generator) keywords(depth int, below bool) string {
	same := func() string { return g.schema(depth-1, below) }
	child := func() string { return g.schema(depth-1, true) }
	names := func() string { return "[" + g.members(1, "a b c", func() string { return "" }) + "]" }
	named := func(names string, draw func() string) func() string {
		return func() string { return "{" + g.members(1, names, func() string { return ":" + draw() }) + "}" }
	}
	several := func(draw func() string) func() string { return func() string { return "[" + g.some(1, 3, draw) + "]" } }
	from := func(choices string) func() string { return func() string { return g.oneOf(choices) } }
	items := child
	if g.draft != draft2020 && g.IntN(2) == 0 {
		items = several(child)
	}
	drawn := map[string]bool{}
	var members []string
	for range 1 + g.IntN(4) {
		groups := []struct {
			keywords string
			draw     func() string
		}{
			{"type", from(`"integer" "object" "array" "string" ["number","null"] ["object","array","boolean"]`)},
			{"const", func() string { return g.value(1) }},
			{"enum", from(`[1,"a",null] [[1],{"a":1},1.5] [{},[],true,"😀"]`)},
			{"minimum maximum exclusiveMinimum exclusiveMaximum", g.number},
			{"multipleOf", from("1 2 0.5 0.1 0.25 3 1e1")},
			{"minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains", from("0 1 2")},
			{"pattern", from(`"^a" "b" "^.$"`)},
			{"uniqueItems", from("true")},
			{"required", names},
			{"dependentRequired dependencies", named("a b", names)},
			{"dependentSchemas dependencies", named("a b", same)},
			{"properties", named("a b c", child)},
			{"patternProperties", named("^a b$", child)},
			{"additionalProperties additionalItems contains propertyNames", child},
			{"unevaluatedProperties unevaluatedItems", child},
			{"items", items},
			{"prefixItems", several(child)},
			{"allOf anyOf oneOf", several(same)},
			{"anyOf oneOf", several(same)},
			{"not if", same},
		}
		group := groups[g.IntN(len(groups))]
		if keyword := g.oneOf(group.keywords); !drawn[keyword] {
			drawn[keyword], members = true, append(members, `"`+keyword+`":`+group.draw())
			if keyword == "if" {
				members = append(members, `"then":`+same(), `"else":`+same())
			}
		}
	}
	return strings.Join(members, ",")
}

func TestVerdictsAgreeWithTheLibrarys(t *testing.T) {
	decoded := func(text string) any { return testkit.Must(jsonschema.UnmarshalJSON(strings.NewReader(text))) }
	random, verdicts := rand.New(rand.NewPCG(1, 2)), map[bool]int{}
	for i := range 2000 {
		g := generator{random, []string{draft6, draft7, draft2019, draft2020, draft2020}[i%5]}
		schema := fmt.Sprintf("{%s,%s}", g.draft, g.keywords(3, false))
		compiler := jsonschema.NewCompiler()
		if err := compiler.AddResource(schemaURL, decoded(schema)); err != nil {
			t.Fatal(err)
		}
		theirs, ours := compiler.MustCompile(schemaURL), compiled(t, schema)
		for range 30 {
			text := g.value(3)
			want, got := theirs.Validate(decoded(text)), ours.CheckSpelt(t.Context(), "it", []byte(text))
			if verdicts[want == nil]++; (got == nil) != (want == nil) || got != nil && !isViolation(got) {
				t.Fatalf("%s under %s: got %v, want %v", text, schema, got, want)
			}
		}
	}
	if min(verdicts[true], verdicts[false]) < 12_000 {
		t.Errorf("the verdicts are lopsided: %v", verdicts)
	}
}
