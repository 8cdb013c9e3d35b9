package catalogue_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

func TestAPatternMatchesAsARegularExpressionWould(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	text := func(letters string) (text string) {
		for range random.IntN(6) {
			text += string(letters[random.IntN(len(letters))])
		}
		return text
	}
	for range 5000 {
		pattern, name := text("ab*"), text("ab")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(name); call.Matches(pattern, name) != want {
			t.Fatalf("%q and %q: want %t", pattern, name, want)
		}
	}
}

func TestTheNarrowestPatternClassesAToolInAnyOrder(t *testing.T) {
	var entries []*catalogue.Entry
	hints := map[string]*settings.Hints{}
	for _, names := range []string{"*", "loans_*", "loans_hq_*", "loans_hq_pay", "*_report *_view", "fx_* fx*_rate"} {
		entries = append(entries, &catalogue.Entry{Tools: strings.Fields(names)})
		for name := range strings.FieldsSeq(names) {
			hints[name] = &settings.Hints{Domain: names}
		}
	}
	entries = append(entries, &catalogue.Entry{Tools: []string{"*_pay"}, Class: call.Class{Impact: call.Binding}})
	for seed := range uint64(20) {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
		classes := catalogue.NewClasses("", entries)
		classes.Hints = hints
		for tool, want := range map[string]string{
			"other": "*", "loans_limit": "loans_*", "loans_hq_limit": "loans_hq_*", "loans_hq_pay": "loans_hq_pay", "risk_view": "*_report *_view",
			"fx_spot_rate": "fx_* fx*_rate", "loans_hq_bulk_pay": "*_pay", "loans_report": "",
		} {
			entry := classes.Entry(tool)
			if got := strings.Join(entry.Tools, " "); got != want || entry.Disputed() != (want == "") || want != "*_pay" && classes.HintsOf(tool).Domain != want {
				t.Fatalf("%s got the entry %q and the hints %v, want %q", tool, got, classes.HintsOf(tool), want)
			}
		}
		if view := (catalogue.Settings{Classes: classes}).WithoutPins(); view.Check("loans_report", &identity.Caller{Roles: []string{"", "\x00"}}) == nil {
			t.Fatal("a disputed tool may be called on an open route")
		}
	}
}
