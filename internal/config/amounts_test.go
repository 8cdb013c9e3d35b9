package config_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const grantedAccounts, amountsKey = `accounts: ["*"]`, "apps[0].services[0].amounts"

func TestAmountErrorsNameFileLineAndKey(t *testing.T) {
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{grantedAccounts, "amounts: [{currency: 元, daily_total: 1}]", amountsKey + "[0].currency: must be a code of three letters"},
		{grantedAccounts, "amounts: [{currency: CNY}]", amountsKey + "[0].daily_total: is needed"},
		{grantedAccounts, "amounts: [{currency: CNY, daily_total: 1e4}]", amountsKey + `[0].daily_total: "1e4" is not a plain decimal`},
		{grantedAccounts, "amounts: [{currency: CNY, daily_total: 1}, {currency: cny, daily_total: 2}]", amountsKey + "[1].currency: CNY has a total already"},
		{"id: demo-partner", "id: demo-partner\n    user_amounts: [{currency: CNY, daily_total: 1}]", "apps[0].user_amounts: needs an issuer"},
		{"kind: http", "kind: http\n    bind: {accounts: ['?a'], optional: ['?b']}", "routes[2].bind.optional: ?b is not among"},
		{"kind: http", "kind: http\n    bind: {amounts: ['?a'], currency: yuan}", "routes[2].bind.currency: must be a code"},
		{"retention: 7d", "utc_offset: Beijing", `ledger.utc_offset: "Beijing" is not an offset`},
	})
}

func TestTotalAndOffsetAreReadAsTyped(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer(
		grantedAccounts, "amounts: [{currency: cny, daily_total: 9999999999999999.99}]", "retention: 7d", "utc_offset: -05:30").Replace)
	g := testkit.Must(live.Load(path))
	for _, service := range g.Partners[devsetup.AppID].Services {
		if got := service.Amounts["CNY"].String(); got != "9999999999999999.99" || g.Ledger.UTCOffset != -19800 {
			t.Errorf("got %s, and an offset of %d s", got, g.Ledger.UTCOffset)
		}
	}
}
