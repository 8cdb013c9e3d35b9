package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
)

// The targets here are so lax, or so far out of reach, that no machine's speed decides them.
func TestSizingThroughTheBinary(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem"), s.simulate(t.TempDir(), "bank/sign.key.pem", "--interface=sdf"))
	bench := func(flags ...string) *process {
		return launch(t, append([]string{"bench", "hsm", "--sessions=4", "--batch=1024", "--duration=200ms", "--rate=20"}, flags...)...)
	}

	printed := bench("-c", s.path("gateway.yaml"), "--gateways=2", "--target-rate=20", "--target-calls=10", "--target-p99=10s", "--json").expectExit(t, 0, "[during a loss] SIMULATED: 2 devices").stdout.String()
	var report struct {
		Devices, Gateways int
		Sizing            struct {
			Devices int
			OneLost int `json:"devices_with_one_lost"`
		}
		Failover struct {
			Device string
			During struct{ Errors, Seconds float64 }
		}
	}
	succeed(t, json.Unmarshal([]byte(printed), &report))
	if f := report.Failover; report.Devices != 2 || report.Gateways != 2 || report.Sizing.Devices != 1 || report.Sizing.OneLost != 2 || f.Device != "hsm-1" || f.During.Errors > 0 || f.During.Seconds < 2 {
		t.Errorf("got %s", printed)
	}

	table := bench("--simulate=pkcs11", "--tps=0", "--latency=1ms", "--target-rate=1000000000", "--target-p99=10s", "--compare", s.write("old.json", printed)).
		expectExit(t, 1, "the target was missed: the limit is this host's CPU").stdout.String()
	if !strings.Contains(table, "No count of devices") || !strings.Contains(table, "Beside the earlier run") {
		t.Errorf("got %s", table)
	}
	bench("--simulate=pkcs11", "--target-calls=10").expectExit(t, 2, "--target-p99")
	bench("-c", s.path("gateway.yaml"), "--devices=2").expectExit(t, 2, "only with --simulate")
}
