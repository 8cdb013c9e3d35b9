package live

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
)

var (
	detectors     = map[string]guard.Detector{"card": guard.Card, "id_number": guard.IDNumber, "mobile": guard.Mobile}
	ruleActions   = map[string]guard.Action{"pass": guard.Pass, "mask": guard.Mask, "remove": guard.Remove, "encrypt": guard.Encrypt, "withhold": guard.Withhold, "block": guard.Block}
	binaryActions = map[string]guard.Action{"pass": guard.Pass, "remove": guard.Remove, "withhold": guard.Withhold, "block": guard.Block}
)

func newGuard(review config.Review, key string, given *config.Guard) *guard.Policy {
	if given == nil {
		return guard.Default
	}
	policy := &guard.Policy{Binary: choose(review, key+".binary", cmp.Or(given.Binary, "block"), binaryActions), ProgressOnly: given.ProgressOnly}
	for i, rule := range given.Rules {
		policy.Rules = append(policy.Rules, newRule(review, fmt.Sprintf("%s.rules[%d]", key, i), rule))
	}
	return policy
}

func newRule(review config.Review, key string, given config.GuardRule) guard.Rule {
	rule := guard.Rule{Name: key, Action: choose(review, key+".action", given.Action, ruleActions), Tools: given.Tools}
	for i, name := range given.Detect {
		rule.Detectors = append(rule.Detectors, choose(review, fmt.Sprintf("%s.detect[%d]", key, i), name, detectors))
	}
	for i, text := range given.Paths {
		if path, err := guard.ParsePath(text); review.Check(fmt.Sprintf("%s.paths[%d]", key, i), err) {
			rule.Paths = append(rule.Paths, path)
		}
	}
	return rule
}

func choose[T any](review config.Review, key, name string, choices map[string]T) T {
	choice, known := choices[strings.ToLower(name)]
	review.Require(known, key, "must be one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	return choice
}
