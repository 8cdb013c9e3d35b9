package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/guard"
)

type guardEntry struct {
	Rules        []guardRuleEntry `yaml:"rules"`
	Binary       string           `yaml:"binary"`
	ProgressOnly bool             `yaml:"progress_only"`
}

type guardRuleEntry struct {
	Detect []string `yaml:"detect"`
	Paths  []string `yaml:"paths"`
	Action string   `yaml:"action"`
	Tools  []string `yaml:"tools"`
}

var (
	detectors     = map[string]guard.Detector{"card": guard.Card, "id_number": guard.IDNumber, "mobile": guard.Mobile}
	ruleActions   = map[string]guard.Action{"pass": guard.Pass, "mask": guard.Mask, "remove": guard.Remove, "encrypt": guard.Encrypt, "withhold": guard.Withhold, "block": guard.Block}
	binaryActions = map[string]guard.Action{"pass": guard.Pass, "remove": guard.Remove, "withhold": guard.Withhold, "block": guard.Block}
)

func (d *document) guards(routes []routeEntry) map[string]*guard.Policy {
	policies := map[string]*guard.Policy{}
	for i, route := range routes {
		entry, key := route.Guard, fmt.Sprintf("routes[%d].guard", i)
		if entry == nil {
			continue
		}
		d.require(!entry.ProgressOnly || route.Kind != "http", key+".progress_only", "is only for mcp and a2a routes, since a plain stream has no final result")
		policy := &guard.Policy{Binary: choose(d, key+".binary", cmp.Or(entry.Binary, "block"), binaryActions), ProgressOnly: entry.ProgressOnly}
		for j, rule := range entry.Rules {
			policy.Rules = append(policy.Rules, d.guardRule(fmt.Sprintf("%s.rules[%d]", key, j), rule, route.Kind))
		}
		policies[route.Path] = policy
	}
	return policies
}

func (d *document) guardRule(key string, entry guardRuleEntry, kind string) guard.Rule {
	rule := guard.Rule{Name: key, Action: choose(d, key+".action", entry.Action, ruleActions), Tools: entry.Tools}
	d.require(len(entry.Detect)+len(entry.Paths) > 0, key, "needs detect or paths")
	d.require(!strings.EqualFold(entry.Action, "pass") || entry.Paths == nil, key+".paths", "cannot be passed: pass takes detect, and lifts the default masking of those numbers")
	d.require(entry.Tools == nil || kind == "mcp", key+".tools", "is only for mcp routes")
	d.require(entry.Tools == nil || len(entry.Tools) > 0 && !slices.ContainsFunc(entry.Tools, func(tool string) bool { return tool == "" || strings.ContainsAny(tool, "* ") }),
		key+".tools", "needs the exact names of tools; leave it out for the whole route")
	for i, name := range entry.Detect {
		rule.Detectors = append(rule.Detectors, choose(d, fmt.Sprintf("%s.detect[%d]", key, i), name, detectors))
	}
	for i, text := range entry.Paths {
		if path, err := guard.ParsePath(text); d.check(fmt.Sprintf("%s.paths[%d]", key, i), err) {
			rule.Paths = append(rule.Paths, path)
		}
	}
	return rule
}

// checkGuardedTools catches a misspelt name, for which a rule would guard nothing.
func (d *document) checkGuardedTools(routes []routeEntry, catalogues Catalogues) {
	for i, route := range routes {
		settings := catalogues[route.Path]
		if route.Guard == nil || !settings.Closed || settings.Classes == nil {
			continue
		}
		for j, rule := range route.Guard.Rules {
			for _, tool := range rule.Tools {
				d.require(settings.Classes.Entry(tool) != nil, fmt.Sprintf("routes[%d].guard.rules[%d].tools", i, j), "%q is not in the catalogue", tool)
			}
		}
	}
}

func choose[T any](d *document, key, name string, choices map[string]T) T {
	choice, known := choices[strings.ToLower(name)]
	d.require(known, key, "must be one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	return choice
}
