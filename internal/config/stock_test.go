package config_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
)

func TestOnlyPublicReadsCanBeOpenedToStockClients(t *testing.T) {
	const open, name = "\n    stock_clients: true", "name: demo-agent"
	const needsClass = ".stock_clients: needs class: {level: A1, impact: L1}"
	key := "{sm3: '" + strings.Repeat("ab", 32) + "'}"
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := config.LoadGateway(path); return err }, []mistake{
		{"kind: mcp", "kind: mcp" + open, "routes[0]" + needsClass},
		{"kind: a2a", "kind: a2a\n    class: {level: A2, impact: L1}" + open, "routes[1]" + needsClass},
		{"kind: http", "kind: http\n    class: {level: A1, impact: L2}" + open, "routes[2]" + needsClass},
		{"kind: http", "kind: http\n    class: {level: A1, impact: intent}" + open, "routes[2]" + needsClass},
		{"encrypt: false", "class: {level: A1, impact: L1}" + open + "\n    encrypt: true", "routes[0].encrypt: a stock client cannot decrypt"},
		{name, name + "\n        api_keys: [{sm3: abcd}]", "apps[0].services[0].api_keys[0].sm3: must be the 64 hex digits"},
		{name, name + "\n        api_keys: [" + key + ", " + key + "]", "apps[0].services[0].api_keys[1]: key abab"},
	})
}
