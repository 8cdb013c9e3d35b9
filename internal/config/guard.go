package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A Guard is one route's rules as they were typed. Package live knows the words for detectors and actions.
type Guard struct {
	Rules        []GuardRule `yaml:"rules"`
	Binary       string      `yaml:"binary"`
	ProgressOnly bool        `yaml:"progress_only"`
}

// A GuardRule acts on what it detects, and on the members at its paths.
type GuardRule struct {
	Detect []string `yaml:"detect"`
	Paths  []string `yaml:"paths"`
	Action string   `yaml:"action"`
	Tools  []string `yaml:"tools"`
}

func (d *document) guards(routes []routeEntry, catalogues Catalogues) map[string]*Guard {
	guards := map[string]*Guard{}
	for i, route := range routes {
		guard, key := route.Guard, fmt.Sprintf("routes[%d].guard", i)
		if guard == nil {
			continue
		}
		guards[route.Path] = guard
		d.require(!guard.ProgressOnly || route.Kind != "http", key+".progress_only", "is only for mcp and a2a routes, since a plain stream has no final result")
		for key, rule := range items(key+".rules", guard.Rules) {
			d.checkGuardRule(key, rule, route.Kind, catalogues[route.Path])
		}
	}
	return guards
}

func (d *document) checkGuardRule(key string, entry GuardRule, kind string, catalogue Catalogue) {
	d.require(len(entry.Detect)+len(entry.Paths) > 0, key, "needs detect or paths")
	d.require(!strings.EqualFold(entry.Action, "pass") || entry.Paths == nil, key+".paths", "cannot be passed: pass takes detect, and lifts the default masking of those numbers")
	d.require(entry.Tools == nil || kind == "mcp", key+".tools", "is only for mcp routes")
	d.require(entry.Tools == nil || len(entry.Tools) > 0 && !slices.ContainsFunc(entry.Tools, func(tool string) bool { return tool == "" || strings.ContainsAny(tool, "* ") }),
		key+".tools", "needs the exact names of tools; leave it out for the whole route")
	for _, tool := range entry.Tools { // for a misspelt name, the rule would guard nothing
		listed := slices.ContainsFunc(catalogue.Entries, func(class ToolClass) bool {
			return slices.ContainsFunc(class.Tools, func(listed string) bool { return call.Matches(listed, tool) })
		})
		d.require(listed || !catalogue.Closed || catalogue.Entries == nil, key+".tools", "%q is not in the catalogue", tool)
	}
}
