package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
)

func TestCatalogueErrorsNameFileLineAndKey(t *testing.T) {
	load := func(path string) error { _, err := config.LoadUpstreams(path); return err }
	expectMistakes(t, devsetup.GatewayFile, load, []mistake{
		{"kind: a2a", "kind: a2a\n    class: {level: A3, impact: L1}", "routes[1].class.level: must be one of [A1 A2]"},
		{"kind: a2a", "kind: a2a\n    class: {level: A1}", "routes[1].class.impact: must be one of"},
		{"kind: a2a", "kind: a2a\n    catalogue: {pins: p}", "routes[1].catalogue: is only for mcp routes"},
		{"kind: mcp", "kind: mcp\n    catalogue: {tools: none.yaml, closed: true}", "routes[0].catalogue.pins: is needed"},
		{"kind: mcp", "kind: mcp\n    catalogue: {tools: none.yaml}", "routes[0].catalogue.tools: open "},
	})

	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml}").Replace)
	const class = "class: {level: a1, impact: INTENT}"
	for entry, want := range map[string]string{
		"tools: [a], " + class:                            `tools: "a" is in catalogue[0] already`,
		"tools: ['b '], " + class:                         `tools: "b " is neither a tool's exact name nor a pattern`,
		"tools: ['b*'], stock_clients: true, " + class:    `tools: "b*" is a pattern`,
		"tools: [b]":                                      "class.level: must be one of",
		"tools: [b], for: {roles: []}, " + class:          "for.roles: must list its values",
		"tools: [b], bind: {amounts: ['?sum']}, " + class: "bind.amounts[0]: must name an argument",
	} {
		_ = os.WriteFile(filepath.Join(filepath.Dir(path), "tools.yaml"), []byte(windows("catalogue:\n- {tools: [a], "+class+"}\n- {"+entry+"}")), 0o600)
		if err := load(path); err == nil || !strings.Contains(err.Error(), "tools.yaml:4: catalogue[1]."+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGuardRuleNamesOnlyCataloguedTools(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("kind: mcp", `kind: mcp
    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}
    guard: {rules: [{detect: [card], action: mask, tools: [a, b]}]}`).Replace)
	_ = os.WriteFile(filepath.Join(filepath.Dir(path), "tools.yaml"), []byte("catalogue: [{tools: [a], class: {level: A2, impact: L1}}]"), 0o600)
	if _, err := live.Load(path); err == nil || strings.Contains(err.Error(), `"a"`) || !strings.Contains(err.Error(), `"b" is not in the catalogue`) {
		t.Errorf("got %v", err)
	}
}
