package guard_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

func TestAccountDataIsMaskedUnlessARuleIsAboutThatKindOfNumber(t *testing.T) {
	on := func(action guard.Action, tools ...string) guard.Rule {
		return guard.Rule{Detectors: []guard.Detector{guard.Mobile}, Action: action, Tools: tools}
	}
	const given, masked, mobilePasses = "CARD; 13812345678", "MASKED; 138****5678", "MASKED; 13812345678"
	for name, c := range map[string]struct {
		rules []guard.Rule
		level call.Level
		tasks []string
		want  string
	}{
		"no rule":                      {want: masked},
		"public data":                  {level: call.Public, want: given},
		"a rule with paths":            {rules: []guard.Rule{at("income", guard.Remove)}, want: masked},
		"pass":                         {rules: []guard.Rule{on(guard.Pass)}, want: mobilePasses},
		"pass for all":                 {rules: []guard.Rule{detecting(guard.Pass)}, want: given},
		"pass for this tool":           {rules: []guard.Rule{on(guard.Pass, "report")}, want: mobilePasses},
		"pass for another":             {rules: []guard.Rule{on(guard.Pass, "rates")}, want: masked},
		"pass, and other tools' tasks": {rules: []guard.Rule{on(guard.Pass, "report")}, tasks: []string{"t", "u"}, want: masked},
		"pass against a rule":          {rules: []guard.Rule{on(guard.Pass), on(guard.Remove)}, want: "MASKED; "},
		"the right to plaintext":       {rules: []guard.Rule{on(guard.Encrypt)}, want: mobilePasses},
	} {
		asked := &call.Call{Listing: call.Listing{Tool: "report", Class: call.Class{Level: call.AccountData}}, Operation: call.Operation{Tasks: c.tasks}}
		if c.level != "" {
			asked.Listing.Level = c.level
		}
		answer := &relay.Answer{Status: 200, Body: []byte(spell(given))}
		if g := policy(c.rules...).For(asked, guard.Plain, true); g != nil {
			_ = g.Screen(t.Context(), answer, guard.Origin{})
		}
		if string(answer.Body) != spell(c.want) {
			t.Errorf("%s: got %s", name, answer.Body)
		}
	}
}
