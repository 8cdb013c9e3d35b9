package catalogue

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

func TestLetterCaseEscapesNoRuleInAMapOrATuple(t *testing.T) {
	const leg = `{"properties":{"amount":{"maximum":9}}}`
	for schema, wrap := range map[string][2]string{
		`{"additionalProperties":` + leg + `}`:     {`{"a":`, `}`},
		`{"patternProperties":{"^a":` + leg + `}}`: {`{"a":`, `}`},
		`{"prefixItems":[true,` + leg + `]}`:       {`[0,`, `]`},
	} {
		compiled := testkit.Must(compile([]byte(schema)))
		for value, valid := range map[string]bool{`{"amount":1,"other":99}`: true, `{"amount":1,"Amount":99}`: false} {
			if err := validateArguments(compiled, []byte(wrap[0]+value+wrap[1])); (err == nil) != valid {
				t.Errorf("%s under %s: got %v", value, schema, err)
			}
		}
	}
}
