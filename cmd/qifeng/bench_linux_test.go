package main

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/bench"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

func TestBenchRelayBehindASimulatedHSM(t *testing.T) {
	testkit.NeedCgo(t)
	p := launch(t, "bench", "relay", "--relays=qifeng-simulated-hsm", "--workloads=paced", "--streams=2", "--duration=1s", "--encrypt")
	p.expectExit(t, 0, "").stdout.Await(t, "paced  qifeng-simulated-hsm")
}

func TestBenchRelayWithDetectors(t *testing.T) {
	p := launch(t, "bench", "relay", "--relays=qifeng-guarded", "--workloads=paced", "--streams=2", "--duration=1s")
	p.expectExit(t, 0, "").stdout.Await(t, "paced  qifeng-guarded")
}

// This checks that the benchmark works. It says nothing about speed.
func TestBenchRelay(t *testing.T) {
	p := launch(t, "bench", "relay", "--json", "--streams=4", "--duration=1s").expectExit(t, 0, "[1/")
	var report bench.RelayReport
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	for _, r := range report.Results {
		proves := r.Relay == "qifeng" || r.Relay == "baseline"
		measured := r.CPUPerEvent > 0 && r.EventsPerSecond > 0 && r.P50 > 0 && r.P99 >= r.P50
		if proves != (r.Verified > 0) || measured != (r.Workload != "idle") {
			t.Errorf("got %+v", r)
		}
	}
	if len(report.Results) != 3*(4-len(report.Skipped)) {
		t.Errorf("got %d results", len(report.Results))
	}
	if report.Skipped != nil {
		testkit.Need(t, "every peer", errors.New(strings.Join(report.Skipped, ", ")))
	}
}

func TestBenchLedger(t *testing.T) {
	dir := t.TempDir()
	p := launch(t, "bench", "ledger", "--json", "--tasks=2", "--events=1000", "--duration=250ms", "--dir", dir).expectExit(t, 0, "pebble: ")
	var report bench.LedgerReport
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	for _, r := range report.Appends {
		if r.EventsPerSecond <= 0 || r.CPUPerEvent <= 0 || (r.RateOverBare > 0) != (r.Path == "ledger") {
			t.Errorf("got %+v", r)
		}
	}
	for _, r := range report.Replays {
		if r.EventsPerSecond <= 0 || r.Heap <= 0 {
			t.Errorf("got %+v", r)
		}
	}
	stores, left := 2-len(report.Skipped), testkit.Must(os.ReadDir(dir))
	if len(report.Appends) != 4*stores || len(report.Replays) != 2*stores || report.EventBytes != 300 || len(left) > 0 {
		t.Errorf("got %+v, and %d folders are left", report, len(left))
	}
	if report.Skipped != nil {
		testkit.Need(t, "every store", errors.New(strings.Join(report.Skipped, ", ")))
	}
}

func TestBenchLedgerSaysThatRedisIsMissing(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	launch(t, "bench", "ledger", "--stores=redis").expectExit(t, 0, "").stdout.Await(t, "Skipped: redis-server is not installed.")
}
