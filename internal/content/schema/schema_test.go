package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	draft4    = `"$schema":"http://json-schema.org/draft-04/schema#"`
	draft6    = `"$schema":"http://json-schema.org/draft-06/schema#"`
	draft7    = `"$schema":"http://json-schema.org/draft-07/schema#"`
	draft2019 = `"$schema":"https://json-schema.org/draft/2019-09/schema"`
	draft2020 = `"$schema":"https://json-schema.org/draft/2020-12/schema"`
)

func compiled(t testing.TB, schema string) *Schema {
	t.Helper()
	s, err := Compile([]byte(schema))
	if err != nil {
		t.Fatalf("%.200s: %v", schema, err)
	}
	return s
}

func checked(t testing.TB, schema, text string) error {
	t.Helper()
	return compiled(t, schema).CheckSpelt(t.Context(), "arguments", []byte(text))
}

func isViolation(err error) bool { return errors.As(err, new(*Violation)) }

// A sample has a schema, and the texts that fit it and that break it, each apart from the next by a space.
type sample struct{ schema, valid, invalid string }

func checkSamples(t *testing.T, samples ...sample) {
	t.Helper()
	for _, s := range samples {
		for text := range strings.FieldsSeq(s.valid) {
			if err := checked(t, s.schema, text); err != nil {
				t.Errorf("%s under %s: got %v", text, s.schema, err)
			}
		}
		for text := range strings.FieldsSeq(s.invalid) {
			if err := checked(t, s.schema, text); !isViolation(err) {
				t.Errorf("%s under %s: got %v, want a violation", text, s.schema, err)
			}
		}
	}
}

func TestNullableAddsNullToTheTypeAndNothingElse(t *testing.T) {
	checkSamples(t,
		sample{`{"type":"string","nullable":true}`, `null "a"`, `1 []`},
		sample{`{"type":["string","integer"],"nullable":true}`, `null 1`, `1.5`},
		sample{`{"type":["string","null"],"nullable":true}`, `null`, `1`},
		sample{`{"type":"string","nullable":false}`, `"a"`, `null`},
		sample{`{"type":"string","nullable":true,"enum":["a",null]}`, `null "a"`, `"b"`},
		sample{`{"type":"string","nullable":true,"enum":["a"]}`, `"a"`, `null "b"`},
		sample{`{"nullable":true,"allOf":[{"type":"string"}]}`, `"a"`, `null`},
		sample{`{` + draft4 + `,"items":{"type":"number","nullable":true,"maximum":9}}`, `[null,9]`, `[10]`},
		sample{`{"$ref":"#/components/schemas/default","components":{"schemas":{"default":{"type":"string","nullable":true}}}}`, `null`, `1`},
		sample{`{"const":{"type":"string","nullable":true}}`, `{"type":"string","nullable":true}`, `{"type":["string","null"],"nullable":true}`},
		sample{`{"type":"object","properties":{"nullable":true,"type":{}}}`, `{}`, `null`},
	)
}

func TestExclusiveBoundsMayBeBooleans(t *testing.T) {
	for _, draft := range []string{draft4, draft7, draft2020} {
		checkSamples(t,
			sample{`{` + draft + `,"minimum":0,"exclusiveMinimum":true,"maximum":9,"exclusiveMaximum":false}`, `0.01 9`, `0 -1 9.01`},
			sample{`{` + draft + `,"items":{"maximum":9,"exclusiveMaximum":true}}`, `[8.99]`, `[9]`},
		)
	}
	if _, err := Compile([]byte(`{"exclusiveMinimum":true}`)); err == nil {
		t.Error("a bound without a number was taken")
	}
}

func TestFormatAndContentAssertNothing(t *testing.T) {
	for _, draft := range []string{draft4, draft6, draft7, draft2019, draft2020} {
		for _, keywords := range []string{
			`"format":"date-time"`, `"format":"email"`, `"format":"regex"`, `"contentEncoding":"base64"`,
			`"contentMediaType":"application/json","contentSchema":{"type":"object"}`,
		} {
			checkSamples(t, sample{`{` + draft + `,"items":{"type":"string",` + keywords + `}}`, `["(%"]`, `[1]`})
		}
	}
}

func TestNumbersAreComparedExactly(t *testing.T) {
	checkSamples(t,
		sample{`{"maximum":90}`, `90 9e1 0.090e3 -1e999`, `90.000000000000000001 1e999 1e1000 -` + strings.Repeat("1", 400)},
		sample{`{"multipleOf":0.01}`, `0 -0.0 19.99 1e308 1.10`, `0.001 19.991`},
		sample{`{"multipleOf":123456789012345678901234567890}`, `246913578024691357802469135780 123456789012345678901234567890e40`, `1e300`},
		sample{`{"const":6222020000000000001}`, `6222020000000000001.0`, `6222020000000000000`},
		sample{`{"uniqueItems":true}`, `[1,"1",[1],true,10]`, `[0,-0.0] [100,1e2] [{"a":1,"b":2},{"b":2.0,"a":1}]`},
	)
}

func TestTextIsReadOneWay(t *testing.T) {
	checkSamples(t,
		sample{`true`, `{"a":{"a":1}} "\ud83d"`, `{"a":1,"\u0061":2} [{"a":1,"b":1,"a":1}] {"a":1}} "` + "\xff" + `"`},
		sample{`{"const":"😀\n/\""}`, `"\ud83d\ude00\u000a\/\""`, `"\ud83d\n/\""`},
		sample{`{"properties":{"a":{"maxLength":1}}}`, `{"\u0061":"\ud83d\ude00"}`, `{"\u0061":"\\n"}`},
	)
}

func TestDynamicReferencesFollowTheirScope(t *testing.T) {
	const list = `"list":{"$id":"list","items":{"$dynamicRef":"#item"},"$defs":{"any":{"$dynamicAnchor":"item"}}}`
	of := func(kind string) string {
		return `{"$id":"` + kind + `s","$ref":"list","$defs":{"a b/c":{"$dynamicAnchor":"item","type":"` + kind + `"}}}`
	}
	checkSamples(t,
		sample{`{"$id":"https://bank.example/","prefixItems":[` + of("string") + `,` + of("number") + `],"$defs":{` + list + `}}`, `[["a"],[1]]`, `[[1]] [[],["a"]]`},
		sample{`{` + draft2019 + `,"$id":"https://bank.example/","$recursiveAnchor":true,"$ref":"tree","maxItems":1,` +
			`"$defs":{"tree":{"$id":"tree","$recursiveAnchor":true,"items":{"$recursiveRef":"#"}}}}`, `[[[]]]`, `[[1,2]]`},
		sample{`{"$ref":"https://json-schema.org/draft/2020-12/schema"}`, `{"items":{"type":"string"}}`, `{"items":{"type":1}}`},
	)
}

func TestLetterCaseEscapesNoRule(t *testing.T) {
	const leg = `{"properties":{"amount":{"maximum":9},"task":{}}}`
	for schema, wrap := range map[string]string{
		leg:                                    `%s`,
		`{"additionalProperties":` + leg + `}`: `{"a":%s}`,
		`{"patternProperties":{"^a":` + leg + `}}`: `{"a":%s}`,
		`{"prefixItems":[true,` + leg + `]}`:       `[0,%s]`,
		`{` + draft7 + `,"items":[` + leg + `]}`:   `[%s]`,
		`{"anyOf":[true,{"items":` + leg + `}]}`:   `[{},%s]`,
		`{"dependentSchemas":{"a":` + leg + `}}`:   `%s`,
	} {
		checkSamples(t, sample{
			schema, fmt.Sprintf(wrap, `{"amount":1,"other":99}`),
			fmt.Sprintf(wrap+" "+wrap, `{"amount":1,"Amount":99}`, `{"ta\u017f\u212a":1}`),
		})
	}
	if err := compiled(t, leg).Check(t.Context(), "result", []byte(`{"Amount":99}`)); err != nil {
		t.Errorf("Check minds letter case: %v", err)
	}
}

func TestViolationSaysWhereAndWhatButQuotesNothing(t *testing.T) {
	s := compiled(t, `{"required":["legs"],"dependentRequired":{"page":["size"]},"properties":{
		"legs":{"items":{"required":["to","amount"],"additionalProperties":false,"properties":{"to":{"pattern":"^\\d+$"},"amount":{"maximum":500.5}}}},
		"币种":{"enum":["CNY","<USD>"]},
		"note":{"anyOf":[{"type":"string","maxLength":3},{"type":"null"}]},
		"tags":{"propertyNames":{"maxLength":6},"additionalProperties":{"type":"string"}},
		"by":{"oneOf":[{"properties":{"kind":{"const":"card"},"n":{"minimum":8}}},{"properties":{"kind":{"const":"cash"}},"required":["till"]}]},
		"shut":{"unevaluatedProperties":false}}}`)
	for members, want := range map[string]string{
		`"legs":[{"to":"1","amount":1},{"to":"1","amount":777}]`: `arguments/legs/1/amount breaks the rule #/properties/legs/items/properties/amount/maximum 500.5`,
		`"legs":[{"to":"secret","amount":1}]`:                    `arguments/legs/0/to breaks the rule #/properties/legs/items/properties/to/pattern ^\d+$`,
		`"legs":[{"to":"1"}]`:                                    `arguments/legs/0 breaks the rule #/properties/legs/items/required ["amount"], which it lacks`,
		`"legs":[{"to":"1","amount":1,"secret":1}]`:              `additionalProperties, as it may have only the members ["amount","to"]`,
		`"legs":[{"AMOUNT":1}]`:                                  `arguments/legs/0 has a member that differs only in letter case from the schema's "amount"`,
		`"legs":[],"page":777`:                                   `#/dependentRequired ["size"], which it lacks beside "page"`,
		`"legs":[],"币种":"secret"`:                                `arguments/币种 breaks the rule #/properties/币种/enum ["CNY","<USD>"]`,
		`"legs":[],"note":"secret"`:                              `arguments/note breaks the rule #/properties/note/anyOf/0/maxLength 3`,
		`"legs":[],"note":777`:                                   `anyOf/0/type string; or arguments/note breaks the rule #/properties/note/anyOf/1/type null`,
		`"legs":[],"tags":{"secret":777}`:                        `arguments/tags/* breaks the rule #/properties/tags/additionalProperties/type string`,
		`"legs":[],"tags":{"legs":777}`:                          `arguments/tags/* breaks`,
		`"legs":[],"tags":{"secrets":""}`:                        `a member's name in arguments/tags breaks the rule #/properties/tags/propertyNames/maxLength 6`,
		`"legs":[],"by":{"n":7,"kind":"card"}`:                   `arguments/by/n breaks the rule #/properties/by/oneOf/0/properties/n/minimum 8`,
		`"legs":[],"by":{"kind":"secret"}`:                       `kind/const "card"; or arguments/by/kind breaks the rule #/properties/by/oneOf/1/properties/kind/const "cash"`,
		`"legs":[],"by":{"till":777}`:                            `#/properties/by/oneOf, as it fits more than one alternative`,
		`"legs":[],"shut":{"secret":1}`:                          `arguments/shut/* breaks the rule #/properties/shut/unevaluatedProperties, which allows nothing there`,
		`"secret":[777e7777]`:                                    `arguments/*/0 cannot be compared`,
		`"legs":[{"secret":1,"secret":1}]`:                       `arguments/legs/0 has two members of one name`,
	} {
		err := s.CheckSpelt(t.Context(), "arguments", []byte("{"+members+"}"))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "secret") || strings.Contains(got, "777") || strings.Contains(got, "AMOUNT") {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
}

func TestSortSetsOrdersKeywordsAndNoData(t *testing.T) {
	for template, isSet := range map[string]bool{
		`{"required":[A,B]}`:                                          true,
		`{"type":[A,B]}`:                                              true,
		`{"enum":[A,{"x":1},B]}`:                                      true,
		`{"dependentRequired":{"a":[A,B]}}`:                           true,
		`{"dependencies":{"a":[A,B],"b":{"required":[B,A]}}}`:         true,
		`{"anyOf":[{"required":[A,B]},{"required":["o","oo"]}]}`:      true,
		`{"oneOf":[{"type":A},{"type":B}],"allOf":[{"type":[A,B]}]}`:  true,
		`{"properties":{"const":{"items":[{"enum":[A,B]}]}}}`:         true,
		`{"$ref":"#/components/a","components":{"a":{"type":[A,B]}}}`: true,

		`{"const":{"required":[A,B]}}`:                                   false,
		`{"default":{"enum":[A,B]}}`:                                     false,
		`{"examples":[A,B]}`:                                             false,
		`{"enum":[[A,B]]}`:                                               false,
		`{"enum":[{"required":[A,B]}]}`:                                  false,
		`{"x-form":{"required":[A,B]}}`:                                  false,
		`{"prefixItems":[{"type":A},{"type":B}]}`:                        false,
		`{"items":[{"type":A},{"type":B}]}`:                              false,
		`{"enum":[A,B],"enumNames":["yes","no"]}`:                        false,
		`{"$ref":"#/const","const":{"required":[A,B]}}`:                  false,
		`{"anyOf":[{"type":A},{"type":B}],"not":{"$ref":"#/any%4ff/0"}}`: false,
	} {
		sorted := func(a, b string) string {
			return string(testkit.Must(SortSets([]byte(strings.NewReplacer("A", a, "B", b).Replace(template)))))
		}
		one := sorted(`"null"`, `"string"`)
		if other := sorted(`"string"`, `"null"`); (one == other) != isSet || one == sorted(`"null"`, `"array"`) {
			t.Errorf("%s: got %s and %s", template, one, other)
		}
	}
}
