package config_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
)

func TestRegistryErrorsNameFileLineAndKey(t *testing.T) {
	const id, name, operations, service = "id: demo-partner", "name: demo-agent", `operations: ["*"]`, "apps[0].services[0]"
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{id, id + "\n    issuer: staff", `apps[0].issuer: "staff" is not among the issuers`},
		{id, id + "\n    client_ids: [a]", "apps[0].client_ids: needs an issuer"},
		{id, id + "\n    signing_keys: [{public_key: bank/sign.pub.pem}]", "apps[0].signing_keys: are for calls with a token"},
		{id, id + "\n    tenants: ['']", "apps[0].tenants: has an empty name"},
		{"apps:", "apps:\n  - {id: idle}", "apps[0]: needs an issuer for its users' tokens, or services"},
		{name, "name: demo agent", service + ".name: must be"},
		{name, name + "\n        tenant: acme", service + ".tenant: must be one of the app's tenants"},
		{"signing_keys:\n          - public_key: partner/sign.pub.pem", "signing_keys: [{public_key: partner/enc.pub.pem}]", service + ".signing_keys: key "},
		{operations, "operations: []", service + ".operations: must list"},
		{operations, `operations: ["/mpc tools/call"]`, service + ".operations[0]: no route has the path /mpc"},
		{`accounts: ["*"]`, `accounts: [""]`, service + ".accounts: has an empty account"},
		{"kind: mcp", "kind: mcp\n    bind: {accounts: [params..account]}", `routes[0].bind.accounts`},
		{"kind: mcp", "kind: mcp\n    multi_tenant: true", "routes[0].multi_tenant: is only for a2a routes"},
		{"kind: a2a", "kind: a2a\n    max_turns: 0", "routes[1].max_turns: must be at least 1"},
		{"kind: a2a", "kind: a2a\n    part_urls: [files.example]", "routes[1].part_urls[0]: must be a URL"},
		{"kind: a2a", "kind: a2a\n    card: absent.json", "routes[1].card: "},
		{"kind: a2a", "kind: a2a\n    card: policy.cedar", "routes[1].card: "},
		{"kind: mcp", "kind: mcp\n    concurrency: 0", "routes[0].concurrency: must be at least 1"},
		{"kind: mcp", "kind: mcp\n    max_rounds: 0", "routes[0].max_rounds: must be at least 1"},
		{"kind: a2a", "kind: a2a\n    listen_idle: 1m", "routes[1].listen_idle: is only for mcp routes"},
		{"origins: [", "origins: [localhost]", `routes[0].origins[0]: "localhost" is not an origin`},
	})
}

func TestShortcutsNeedDevelopmentMode(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("dev: true", "", "127.0.0.1:9000/mcp", "mcp.bank.example/mcp").Replace)
	_, err := live.Load(path)
	for _, want := range []string{"allows a software key", "channel: needs tls or a terminator", "not_after: is needed", "routes[0].upstream: ",
		"routes[0].catalogue: is needed", "routes[1].class: is needed", "routes[1].card: is needed", "routes[2].class: is needed"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
