package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/cedar"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

// A PolicyTest puts a table of cases to the policy of a gateway.yaml, or else to a Cedar file.
type PolicyTest struct{ Config, Cedar, Cases string }

// Run prints which rule decided each case.
func (c PolicyTest) Run(ctx context.Context) error {
	pdp, err := c.policy()
	if err != nil {
		return console.Usage(err)
	}
	cases, err := LoadPolicyCases(c.Cases)
	if err != nil {
		return console.Usage(err)
	}
	failed := 0
	for _, want := range cases {
		// One at a time, so that an error belongs to a case.
		decisions, err := pdp.Decide(ctx, []policy.Question{want.Question})
		if err != nil {
			return fmt.Errorf("no decision on %q: %w", want.Name, err)
		}
		if !reportCase(want, decisions[0]) {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d cases failed under policy %s", failed, len(cases), pdp.Version())
	}
	fmt.Printf("%d of %[1]d cases passed under policy %s\n", len(cases), pdp.Version())
	return nil
}

func (c PolicyTest) policy() (policy.PDP, error) {
	if c.Cedar != "" {
		return cedar.Load(c.Cedar)
	}
	return live.LoadPolicy(c.Config)
}

func reportCase(want PolicyCase, got policy.Decision) (passed bool) {
	mark, outcome := "ok", verdict(got.Allow, cmp.Or(strings.Join(got.Rules, ", "), "no named rule"))
	if passed = got.Allow == want.Allow && (want.Rule == "" || slices.Contains(got.Rules, want.Rule)); !passed {
		mark, outcome = "FAIL", outcome+"; expected "+verdict(want.Allow, want.Rule)
	}
	fmt.Printf("%-4s  %s: %s\n", mark, console.Printable(want.Name), console.Printable(outcome))
	return passed
}

func verdict(allow bool, rules string) string {
	word := "deny"
	if allow {
		word = "allow"
	}
	if rules == "" {
		return word
	}
	return word + " (" + rules + ")"
}
