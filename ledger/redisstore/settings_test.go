package redisstore

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func TestServerWithoutConfig(t *testing.T) {
	for name, c := range map[string]struct{ settings, command string }{
		"renamed": {testkit.GatewayUser + "\nrename-command config provider-config", "provider-config"},
		"denied":  {testkit.GatewayUser + " -config", "config"},
	} {
		t.Run(name, func(t *testing.T) {
			server := testkit.StartRedis(t, testkit.Durable, c.settings)
			refused := func(options Options, why string) {
				t.Helper()
				if _, err := tryOpen(t, server, options); err == nil || !strings.Contains(err.Error(), why) {
					t.Errorf("got %v, want %s", err, why)
				}
			}
			refused(Options{Account: restricted}, `nothing shows that appendfsync is "always" and no-appendfsync-on-rewrite is "no"`)

			vouched := Options{Account: restricted, VouchForFsync: true}
			s := open(t, server, vouched)
			before := accepted(t, s)
			server.Kill()
			server.Start()
			settle(t, s, before, ledger.ErrReplayed)
			accepted(t, s)

			for _, change := range [][2]string{{"maxmemory-policy", "volatile-lru"}, {"appendonly", "no"}} {
				server.CLI(c.command, "set", change[0], change[1])
				refused(vouched, change[0]+` is "`+change[1])
			}
		})
	}
}

func TestVouchingOverridesNothingThatConfigShows(t *testing.T) {
	server := testkit.StartRedis(t, "appendonly yes", "appendfsync everysec")
	if _, err := tryOpen(t, server, Options{VouchForFsync: true}); err == nil || !strings.Contains(err.Error(), `appendfsync is "everysec"`) {
		t.Errorf("got %v", err)
	}
}
