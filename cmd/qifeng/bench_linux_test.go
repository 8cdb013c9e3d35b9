package main

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// The reports' JSON is a promise, so its names are written out here.
type relayReport struct {
	TLS, HTTP2, Encrypted bool
	Verification          float64 `json:"sm2_verification_us"`
	Skipped               []string
	Results               []struct {
		Workload, Relay string
		EventBytes      int     `json:"event_bytes"`
		CPUPerEvent     float64 `json:"cpu_us_per_event"`
		CPUPerCall      float64 `json:"cpu_us_per_call"`
		OverHAProxy     float64 `json:"cpu_over_haproxy"`
		EventsPerSecond float64 `json:"events_per_second"`
		CallsPerSecond  float64 `json:"calls_per_second"`
		P50             float64 `json:"p50_ms"`
		P99             float64 `json:"p99_ms"`
		PeakMemory      float64 `json:"peak_memory_mib"`
		Verified        int     `json:"verified_events"`
		Allocations     *float64
		Requests        []outcome
	}
}

type outcome struct {
	Name      string  `json:"outcome"`
	PerSecond float64 `json:"per_second"`
}

type ledgerReport struct {
	EventBytes       int `json:"event_bytes"`
	Skipped          []string
	Appends, Replays []struct {
		Path            string
		EventsPerSecond float64 `json:"events_per_second"`
		RateOverBare    float64 `json:"rate_over_bare"`
		CPUPerEvent     float64 `json:"cpu_us_per_event"`
		Heap            float64 `json:"heap_kib"`
	}
}

// These check that the benchmark works. They say nothing about speed.
func benchRelay(t *testing.T, results int, args ...string) (report relayReport) {
	t.Helper()
	p := launch(t, append([]string{"bench", "relay", "--json", "--streams=2", "--duration=20ms"}, args...)...).expectExit(t, 0, "[1/")
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil {
		t.Fatal(err)
	}
	for _, reason := range report.Skipped {
		if strings.Contains(reason, "not installed") {
			testkit.Need(t, "every peer", errors.New(reason))
		}
	}
	if len(report.Results) != results {
		t.Fatalf("got %d results, want %d; skipped: %q", len(report.Results), results, report.Skipped)
	}
	for _, r := range report.Results {
		gateway := strings.HasPrefix(r.Relay, "qifeng")
		idle := r.Workload == "idle" || r.Workload == "sessions" || r.Workload == "storm"
		costed := !idle && r.Requests == nil
		flowed := r.EventsPerSecond+r.CallsPerSecond > 0 && r.P50 > 0 && r.P99 >= r.P50
		if (r.Verified > 0) != (gateway || r.Relay == "baseline") || flowed == idle || r.PeakMemory <= 0 ||
			(r.CPUPerEvent+r.CPUPerCall > 0) != costed || (r.Allocations != nil) != (gateway && costed) {
			t.Errorf("got %+v", r)
		}
	}
	return report
}

func TestBenchRelay(t *testing.T) {
	if flat := benchRelay(t, 3*4).Results; flat[2].OverHAProxy != flat[2].CPUPerEvent/flat[1].CPUPerEvent {
		t.Errorf("got %+v", flat[:3])
	}
}

func TestBenchRelayByHTTP2(t *testing.T) {
	t.Parallel()
	if r := benchRelay(t, 4, "--http2", "--workloads=flat"); !r.HTTP2 || !r.TLS || !strings.Contains(r.Skipped[0], "baseline does not speak HTTP/2") {
		t.Errorf("got %+v", r)
	}
}

func TestBenchRelayBehindASimulatedHSM(t *testing.T) {
	testkit.NeedCgo(t)
	benchRelay(t, 1, "--relays=qifeng-simulated-hsm", "--workloads=paced")
}

func TestBenchRelayWithDetectorsAndTraces(t *testing.T) {
	p := launch(t, "bench", "relay", "--relays=qifeng-guarded,qifeng-traced", "--workloads=paced", "--streams=2", "--duration=20ms")
	matches(t, p.expectExit(t, 0, "").stdout.String(), `(?s)paced +qifeng-guarded .*paced +qifeng-traced `)
}

func TestBenchRelayTasksAndCallsOverTLS(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	report := benchRelay(t, 3*5-1, "--tls", "--svg", chart, "--workloads=paced-a2a,whole,short", "--relays=nginx,haproxy,qifeng-encrypted,adapter,baseline")
	if !report.TLS || !report.Encrypted || report.Verification <= 0 || !slices.Equal(report.Skipped, []string{"baseline signs no whole answers"}) {
		t.Errorf("got %+v", report)
	}
	var picture struct {
		Rectangles []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal(testkit.Must(os.ReadFile(chart)), &picture); err != nil || len(picture.Rectangles) != 1+len(report.Results) {
		t.Errorf("the chart has %d rectangles, with its background: %v", len(picture.Rectangles), err)
	}
}

func TestBenchRelayTranslated(t *testing.T) {
	benchRelay(t, 3*2+1, "--workloads=paced,whole,short,sessions", "--relays=qifeng-translated,adapter-translated")
}

func TestBenchRelayEventSizes(t *testing.T) {
	report := benchRelay(t, 2, "--workloads=flat", "--relays=qifeng", "--event-bytes=100,1MiB")
	if small, large := report.Results[0], report.Results[1]; small.EventBytes != 100 || large.EventBytes != 1<<20 {
		t.Errorf("got %+v", report)
	}
}

func TestBenchRelayUnderPressure(t *testing.T) {
	report := benchRelay(t, 5, "--workloads=overload-10x,shedding,storm,flood,hoard", "--relays=qifeng,adapter")
	for i, wanted := range [][]string{{"carried"}, {"carried"}, {"accepted"}, {"calm", "flood_bad_signature"}, {"accepted"}} {
		for _, name := range wanted {
			if r := report.Results[i]; !slices.ContainsFunc(r.Requests, func(o outcome) bool { return o.Name == name && o.PerSecond > 0 }) {
				t.Errorf("no %s requests in %+v", name, r)
			}
		}
	}
}

func TestBenchRelayRefusesBadOptions(t *testing.T) {
	for flag, cause := range map[string]string{
		"--event-bytes=99": "from 100 bytes", "--event-bytes=4KB": `"4KB" is not a size`, "--streams=4,0": "must be positive", "--svg=x.svg": "must include it",
	} {
		launch(t, "bench", "relay", "--relays=qifeng", flag).expectExit(t, 1, cause)
	}
}

func TestBenchLedger(t *testing.T) {
	dir := t.TempDir()
	p := launch(t, "bench", "ledger", "--json", "--tasks=2", "--events=1000", "--duration=250ms", "--dir", dir).expectExit(t, 0, "pebble: ")
	var report ledgerReport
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
