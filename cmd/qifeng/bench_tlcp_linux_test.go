package main

import (
	"encoding/json"
	"slices"
	"testing"
)

// This checks that the benchmark works. It says nothing about speed.
func TestBenchRelayOverTLCP(t *testing.T) {
	t.Parallel()
	var report struct {
		TLCP    bool
		Skipped []string
		Results []struct {
			Relay      string
			OverTLS    float64 `json:"cpu_over_tls"`
			Verified   int     `json:"verified_events"`
			Handshakes float64 `json:"handshakes_per_second"`
		}
	}
	p := launch(t, "bench", "relay", "--json", "--streams=2", "--duration=20ms", "--tlcp", "--tongsuo=", "--relays=qifeng,baseline", "--workloads=flat,handshakes").expectExit(t, 0, "[3/3]")
	succeed(t, json.Unmarshal([]byte(p.stdout.String()), &report))
	if r := report.Results; !report.TLCP || r[0].OverTLS <= 0 || r[0].Verified == 0 || r[1].Relay != "qifeng-tls" || r[2].Handshakes <= 0 ||
		!slices.Contains(report.Skipped, "baseline does not speak TLCP") {
		t.Errorf("got %+v", report)
	}
}
