package config_test

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
)

func TestGuardErrorsNameFileLineAndKey(t *testing.T) {
	on := func(kind, guard, want string) mistake {
		return mistake{"kind: " + kind, "kind: " + kind + "\n    guard: " + guard, want}
	}
	rule := func(keys, want string) mistake {
		return on("mcp", "{rules: [{"+keys+"}]}", "routes[0].guard.rules[0]"+want)
	}
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		rule("detect: [card]", ".action: must be one of block, encrypt, mask, pass, remove, withhold"),
		rule("detect: [phone], action: mask", ".detect[0]: must be one of card, id_number, mobile"),
		rule("action: mask", ": needs detect or paths"),
		rule("paths: [$.income], action: mask", `.paths[0]: "$.income" is not names joined by dots`),
		rule("paths: [result.structuredContent.income], action: mask", `.paths[0]: "result.structuredContent.income" would miss`),
		rule("detect: [card], action: mask, tools: []", ".tools: needs the exact names"),
		rule("detect: [card], action: mask, tools: [get_*]", ".tools: needs the exact names"),
		on("a2a", "{rules: [{detect: [card], action: mask, tools: [a]}]}", "routes[1].guard.rules[0].tools: is only for mcp routes"),
		rule("paths: [phone], action: pass", ".paths: cannot be passed"),
		on("a2a", "{binary: mask, rules: [{detect: [card], action: mask}]}", "routes[1].guard.binary: must be one of block, pass, remove, withhold"),
		on("http", "{progress_only: true}", "routes[2].guard.progress_only: is only for mcp and a2a routes"),
	})
}
