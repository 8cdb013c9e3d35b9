package bench

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A sleeper is a device that takes 10 ms of synctest's clock for each signature.
type sleeper struct {
	key              *sm2.PrivateKey
	sessions, signed atomic.Int64
}

func (*sleeper) Connect() error { return nil }
func (*sleeper) Disconnect()    {}
func (d *sleeper) Close()       { d.sessions.Add(-1) }

func (d *sleeper) OpenSession() (hsmpool.Session, error) {
	d.sessions.Add(1)
	return d, nil
}

func (d *sleeper) Sign(message []byte) ([]byte, error) {
	time.Sleep(10 * time.Millisecond)
	d.signed.Add(1)
	return d.key.Sign(rand.Reader, message, sm2.DefaultSM2SignerOpts)
}

// measureSleepers runs HSM on so many, with two sessions and batches of 8.
func measureSleepers(t *testing.T, count int, options HSMOptions) (report *Report, figures hsmReport, devices []*sleeper) {
	key := testkit.Must(sm2.GenerateKey(rand.Reader))
	for range count {
		devices = append(devices, &sleeper{key: key})
	}
	options.Sessions, options.Batches, options.Duration = []int{2}, []int{8}, 400*time.Millisecond
	options.Devices = &HSMDevices{
		Key: testkit.Must(envelope.NewPublicKey(key.Public())), Count: count, Options: hsmpool.PoolOptions{SkipVerify: true, Logger: slog.New(slog.DiscardHandler)},
		Members: func(n int) (members []hsmpool.Member, _ error) {
			for i, d := range devices[:n] {
				members = append(members, hsmpool.Member{Name: fmt.Sprint("<i>", i), Device: d, Form: hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.DER}})
			}
			return members, nil
		},
	}
	synctest.Test(t, func(t *testing.T) { report = testkit.Must(HSM(t.Context(), options)) })
	if err := json.Unmarshal(report.JSON, &figures); err != nil {
		t.Fatal(err)
	}
	return report, figures, devices
}

func TestEveryDeviceIsUsedAndOneIsTakenAway(t *testing.T) {
	report, figures, devices := measureSleepers(t, 2, HSMOptions{Gateways: 2, TargetRate: 300, TargetCalls: 100, TargetP99: 50 * time.Millisecond})
	if x := figures.Results[0]; x.Devices != 2 || x.SignaturesPerSecond < 780 || x.SignaturesPerSecond > 820 { // 2 gateways × 2 devices × 2 sessions
		t.Errorf("saturated: %+v", x)
	}
	s, f := figures.Sizing, figures.Failover
	if s.Target.Rate != 500 || s.Devices != 1 || s.DevicesWithOneLost != 2 || report.Missed != nil {
		t.Errorf("got %+v, %v", s, report.Missed)
	}
	// The pool needs its timeout of 2 s to take the device out, but no seal waits for that.
	if x := f.During; x.Errors > 0 || !x.Carried || x.Seconds < 2 || x.Worst < 29 || x.Worst > 60 || f.Before.Worst > 21 || !f.After.Carried {
		t.Errorf("got %+v", f)
	}
	for i, d := range devices {
		if d.signed.Load() < 100 || d.sessions.Load() != 0 {
			t.Errorf("device %d signed %d times, and has %d sessions left open", i, d.signed.Load(), d.sessions.Load())
		}
	}
}

func TestAFailoverIsJudgedOnlyAgainstATarget(t *testing.T) {
	report, figures, _ := measureSleepers(t, 2, HSMOptions{Rate: 2400})
	if figures.Rate != 2400 || !figures.Results[0].Carried || figures.Failover == nil || report.Missed != nil {
		t.Errorf("with no target: %s", report.Table)
	}
	f := &failover{Before: hsmResult{Carried: true}, During: hsmResult{Carried: true, P99: 51}, After: hsmResult{Carried: true}}
	two := hsmResult{setting: setting{Devices: 2}}
	if (&hsmReport{Sizing: &sizing{Target: target{P99: 50}, Devices: 2, DevicesWithOneLost: 3, Share: two}, Failover: f}).missed() == nil {
		t.Error("the target counts as met")
	}
}

func TestRatesGiveACurveWithItsKnee(t *testing.T) {
	report, figures, _ := measureSleepers(t, 1, HSMOptions{Rates: []int{4000, 100, 1000}}) // it can carry 1,600
	if c := figures.Curves; len(c) != 1 || len(c[0].Points) != 3 || c[0].Knee != 1000 || !strings.Contains(string(report.Table), "the knee is at 1,000 seals/s") {
		t.Errorf("got\n%s", report.Table)
	}
}

func TestTheChartAgreesWithTheVerdict(t *testing.T) {
	report, figures, _ := measureSleepers(t, 1, HSMOptions{TargetRate: 500, TargetP99: 50 * time.Millisecond})
	c, under := figures.chart(), false
	for _, p := range c.Lines[0].Points {
		under = under || p.X == c.TargetRate.X && p.Y > c.TargetP99.Y && p.Label == figures.Sizing.Share.outcome()
	}
	if !under {
		t.Errorf("no point is at the target's rate and under its line: %+v", c)
	}
	for _, want := range []string{"target: 50 ms", "2000-01-01", "Qifeng " + figures.Version, counted(cores, "core") + " of "} {
		if !strings.Contains(string(report.Chart), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestTwoRunsSideBySide(t *testing.T) {
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "old.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	// This has only the fields that every release writes.
	old := write("\ufeff" + `{"device": "<script>\u001b[2J", "simulated": true, "machine": "m", "seconds": 2, "rate": 100, "results": [
		{"sessions": 2, "batch": 8, "seals_per_second": 50, "p99_ms": 77.7}, {"sessions": 9, "batch": 8, "seals_per_second": 60, "p99_ms": 88.8}]}`)
	report, _, _ := measureSleepers(t, 2, HSMOptions{Device: "<b>", Rate: 100, Compare: old})
	for _, want := range []string{`2 +8 +100 +50 +\d+ +\+\d+% +77.7 +\d+\.\d +-\d+%`, `9 +8 +100 +60 +- +- +88.8 +- +-`, `SIMULATED: <script>\\u001b`} {
		if !regexp.MustCompile(want).Match(report.Table) {
			t.Errorf("no %s in\n%s", want, report.Table)
		}
	}
	if page := string(report.Chart); regexp.MustCompile(`<script>|<b>|<i>`).MatchString(page) || !strings.Contains(page, "SIMULATED: &lt;script&gt;") || !strings.Contains(page, "&lt;i&gt;0") {
		t.Errorf("users' text did not stay text:\n%s", page)
	}
	for _, text := range []string{"", "sessions  batch", "null", `{"results": [{"relay": "nginx"}]}`} {
		_, err := HSM(t.Context(), HSMOptions{Devices: &HSMDevices{Count: 1}, Sessions: []int{1}, Batches: []int{1}, Duration: 1, Compare: write(text)})
		if err == nil || !strings.Contains(err.Error(), "bench hsm --json") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
