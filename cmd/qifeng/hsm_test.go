package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const softwareKey = "    - private_key: bank/sign.key.pem\n"

// A simulation is a running "qifeng hsm simulate".
type simulation struct {
	*process
	dir string
}

func (s *setup) simulate(dir, key string, flags ...string) simulation {
	testkit.NeedCgo(s.t)
	p := s.listening(append([]string{"hsm", "simulate", dir, "--key", s.path(key)}, flags...)...)
	p.stdout.Await(s.t, "devices:\n") // which comes down another pipe
	return simulation{p, dir}
}

// devices returns the printed config from its list of devices on.
func (d simulation) devices() string {
	_, devices, _ := strings.Cut(d.stdout.String(), "devices:\n")
	return strings.Replace(devices, "sessions: 32", "sessions: 4", 1)
}

func (s *setup) sealWith(devices ...simulation) {
	key := "    - public_key: bank/sign.pub.pem\n      devices:\n"
	for _, d := range devices {
		key += d.devices()
	}
	s.edit("gateway.yaml", softwareKey, key)
}

// A ticker is an upstream whose streams count until stop is closed.
type ticker struct {
	stop         chan struct{}
	calls, ticks atomic.Int64
}

func newTicker() *ticker { return &ticker{stop: make(chan struct{})} }

func (u *ticker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if testbed.AnswerProbe(w, r) || r.Method == http.MethodOptions {
		return
	} else if u.calls.Add(1); r.URL.Path == "/http/whole" {
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for i := 0; r.Context().Err() == nil; i++ {
		if i == 0 || r.URL.Path != "/http/silent" {
			_, _ = fmt.Fprintf(w, "data: %d\n\n", i)
			_ = http.NewResponseController(w).Flush()
			u.ticks.Add(1)
		}
		select {
		case <-u.stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// follow reads streams through the adapter. Its result waits for them to end
// cleanly, with no event missing.
func (s *setup) follow(streams int) (wait func()) {
	var readers sync.WaitGroup
	for range streams {
		response := testkit.Must(http.Get("http://" + s.adapter + "/http/ticks"))
		readers.Go(func() {
			body, err := io.ReadAll(response.Body)
			last := strings.Count(string(body), "data: ") - 1
			if err != nil || !strings.HasSuffix(string(body), fmt.Sprintf("data: %d\n\n", last)) {
				s.t.Errorf("a stream failed after %d events: %v", last, err)
			}
		})
	}
	return readers.Wait
}

func (s *setup) status() int {
	return s.send(testbed.Sign(s.partner, "GET", "/http/whole", "")).StatusCode
}

func TestNoStreamFailsWhenOneOfTwoDevicesIsLost(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	a, b := s.simulate(t.TempDir(), "bank/sign.key.pem"), s.simulate(t.TempDir(), "bank/sign.key.pem", "--interface=sdf")
	s.sealWith(a, b)
	gateway, _ := s.serve(), s.serveAdapter()
	wait := s.follow(20)

	a.kill()
	gateway.stderr.Await(t, `"the device is out" device=hsm-1`)
	s.simulate(a.dir, "bank/sign.key.pem")
	gateway.stderr.Await(t, `"the device is back" device=hsm-1`)
	launch(t, "hsm", "fault", b.dir, "hang").expectExit(t, 0, "")
	gateway.stderr.Await(t, `"the device is out" device=hsm-2`)
	if s.status() != 200 {
		t.Error("a new request was refused")
	}
	close(upstream.stop)
	wait()
	if pin := testkit.Must(os.ReadFile(filepath.Join(a.dir, "pin"))); strings.Contains(gateway.stderr.String(), strings.TrimSpace(string(pin))) {
		t.Error("the PIN is in the log")
	}
}

func TestWithNoDeviceRequestsAreRefusedAndStreamsAborted(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	device := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(device)
	s.edit("gateway.yaml", "batch_size: 1024", "outage_timeout: 1s")
	gateway := s.serve()
	var streams []*envelope.StreamReader
	for _, path := range []string{"/http/ticks", "/http/silent"} {
		request := testbed.Sign(s.partner, "GET", path, "")
		streams = append(streams, testbed.Verifier(s.partner, request.SignedRequest).Stream(s.send(request).Body))
	}

	launch(t, "hsm", "fault", device.dir, "vanish").expectExit(t, 0, "")
	gateway.stderr.Await(t, "the device is out")
	if status := s.status(); status != 503 || upstream.calls.Load() != 2 {
		t.Errorf("got %d, and the upstream had %d calls", status, upstream.calls.Load())
	}
	for _, stream := range streams {
		var err error
		for err == nil {
			_, err = stream.Next()
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v, want an aborted connection", err)
		}
	}
	launch(t, "hsm", "fault", device.dir, "recover").expectExit(t, 0, "")
	testkit.Eventually(t, "requests pass again", func() bool { return s.status() == 200 })
	launch(t, "hsm", "fault", device.dir, "melt").expectExit(t, 1, "is not one of")
}

func TestAGatewayOutlastsASimulatedDevicesFailedLogins(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	device := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(device)
	o := s.operate()
	for _, fault := range []string{"fail-logins", "log-out"} {
		launch(t, "hsm", "fault", device.dir, fault).expectExit(t, 0, "")
	}
	o.stderr.Await(t, "CKR_FUNCTION_FAILED")
	o.awaitReadiness(503, "signer failing")
	launch(t, "hsm", "fault", device.dir, "recover").expectExit(t, 0, "")
	o.awaitReadiness(200, "signer ok")
	if status := s.status(); status != 200 {
		t.Errorf("got %d", status)
	}
}

func TestKeyRotatesUnderAnOpenStream(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	if err := keyfile.Generate(s.path("bank/next")); err != nil {
		t.Fatal(err)
	}
	old, next := s.simulate(t.TempDir(), "bank/sign.key.pem"), s.simulate(t.TempDir(), "bank/next.key.pem")
	switchAt := time.Now().Add(5 * time.Second)
	begins, ends := "not_before: "+switchAt.Format(time.RFC3339Nano), "not_after: "+switchAt.Add(3*time.Second).Format(time.RFC3339Nano)
	s.edit("gateway.yaml", softwareKey, "    - public_key: bank/sign.pub.pem\n      "+ends+"\n      devices:\n"+old.devices()+
		"    - public_key: bank/next.pub.pem\n      "+begins+"\n      devices:\n"+next.devices())
	s.edit("adapter.yaml", "  - public_key: bank/sign.pub.pem\n", "  - {public_key: bank/sign.pub.pem, "+ends+"}\n  - public_key: bank/next.pub.pem\n")
	s.serve()
	s.serveAdapter()
	wait, saved := s.follow(2), s.send(testbed.Sign(s.partner, "GET", "/http/ticks", ""))

	time.Sleep(time.Until(switchAt) + 3500*time.Millisecond)
	close(upstream.stop)
	wait()
	wire := string(testkit.Must(io.ReadAll(saved.Body)))
	if keys := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`"key_id":"\w+"`).FindAllString(wire, -1)))); len(keys) != 2 {
		t.Errorf("the stream was sealed by %v", keys)
	}
	launch(t, "verify", "--key", s.path("bank/sign.pub.pem"), "--key", s.path("bank/next.pub.pem"), s.write("saved.sse", wire)).expectExit(t, 0, "complete")
}

func TestAdapterSignsWithADevice(t *testing.T) {
	s := initialise(t, newTicker())
	device := s.simulate(t.TempDir(), "partner/sign.key.pem", "--mechanism=0x80008100:message:der")
	s.edit("adapter.yaml", "  private_key: partner/sign.key.pem\n", "  public_key: partner/sign.pub.pem\n  devices:\n"+device.devices())
	s.serve()
	adapter := s.serveAdapter()
	expect := func(status int) {
		t.Helper()
		if response := testkit.Must(http.Get("http://" + s.adapter + "/http/whole")); response.StatusCode != status {
			t.Errorf("got %s", response.Status)
		}
	}
	expect(200)
	device.kill()
	adapter.stderr.Await(t, "the device is out")
	expect(503)
}

func TestProbeFindsTheDialectThatServeNeeds(t *testing.T) {
	s := initialise(t, newTicker())
	device := s.simulate(t.TempDir(), "bank/sign.key.pem", "--pin-tries=4", "--key-type=0x80050002", "--field-width=32",
		"--mechanism=0x80000001:message-no-z:raw,0x80000002:message:padded-der,0x1041:ecdsa:raw")
	library, pin := filepath.Join(device.dir, simulator.LibraryName), "--pin-file="+filepath.Join(device.dir, "pin")
	original := string(testkit.Must(os.ReadFile(s.path("gateway.yaml"))))
	s.sealWith(device)
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "hashes with no Z")

	launch(t, "hsm", "probe", "--module", library).expectExit(t, 0, "mechanisms: [0x1041 0x80000001 0x80000002]")
	for range 2 { // two more would lock it
		launch(t, "hsm", "probe", "--module", library, "--pin-file", s.write("wrong", "wrong")).expectExit(t, 1, "CKR_PIN_INCORRECT")
	}
	launch(t, "hsm", "probe", "--module", library, pin).expectExit(t, 0, "BEGIN PUBLIC KEY")
	for flag, says := range map[string]string{"--module": "0x1041: the device's signature does not verify: it seems that it makes plain ECDSA", "--sdf": "fields of 32 bytes"} {
		probe := launch(t, "hsm", "probe", flag, library, pin, "--public-key", s.path("bank/sign.pub.pem")).expectExit(t, 0, says)
		s.write("gateway.yaml", strings.Replace(original, softwareKey, strings.Replace(probe.stdout.String(), "sessions: 32", "sessions: 2", 1), 1))
		gateway := s.serve()
		if gateway.stderr.Await(t, "simulated"); s.status() != 200 {
			t.Errorf("%s: the printed config does not work", flag)
		}
		gateway.kill()
	}
	launch(t, "hsm", "probe", "--module", s.path("gateway.yaml")).expectExit(t, 1, "not a PKCS#11 module")
	launch(t, "hsm", "probe", "--sdf", s.path("missing.so"), pin).expectExit(t, 1, "missing.so")

	launch(t, "bench", "hsm", "-c", s.path("gateway.yaml"), "--sessions=1", "--batch=1", "--duration=200ms").expectExit(t, 0, "").stdout.Await(t, "SIMULATED")
}

// This checks that the benchmark works. It says nothing about speed.
func TestBenchHSM(t *testing.T) {
	t.Parallel()
	testkit.NeedCgo(t)
	for _, flags := range [][]string{{"--simulate=pkcs11"}, {"--simulate=sdf", "--rate=100", "--target-rate=100", "--target-p99=1ms"}} {
		page := filepath.Join(t.TempDir(), "report.html")
		p := launch(t, append([]string{"bench", "hsm", "--latency=5ms", "--tps=200", "--sessions=1,2", "--batch=1,8", "--duration=500ms", "--json", "--report", page}, flags...)...)
		var report struct {
			Sizing *struct {
				Devices int
				Limit   string
			}
			Results []struct {
				SignaturesPerSecond float64 `json:"signatures_per_second"`
				P50                 float64 `json:"p50_ms"`
				P99                 float64 `json:"p99_ms"`
				P999                float64 `json:"p999_ms"`
				Errors              int
				Simulated           bool
			}
		}
		if err := json.Unmarshal([]byte(p.expectExit(t, min(len(flags)-1, 1), "[4/4] SIMULATED").stdout.String()), &report); err != nil || len(report.Results) != 4 {
			t.Fatalf("%v in %s", err, &p.stdout)
		}
		for _, r := range report.Results { // the simulated device's own bounds hold on any machine
			if !r.Simulated || r.SignaturesPerSecond <= 0 || r.SignaturesPerSecond > 220 || r.P50 < 4.9 || r.P999 < r.P99 || r.Errors > 0 {
				t.Errorf("got %+v", r)
			}
		}
		if sized := report.Sizing != nil; sized != (len(flags) > 1) || sized && (report.Sizing.Devices != 0 || report.Sizing.Limit != "latency") {
			t.Errorf("a p99 below the device's latency gave %+v", report.Sizing)
		}
		if html := string(testkit.Must(os.ReadFile(page))); !strings.Contains(html, "<polyline") || !strings.Contains(html, "Simulated device") || strings.Contains(html, "http") {
			t.Errorf("the page is\n%s", html)
		}
	}
	launch(t, "bench", "hsm").expectExit(t, 2, "--simulate")
}

func TestASlowStartNamesItsDeviceAndItsStep(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem", "--latency=1100ms"))
	for _, command := range []string{"check", "serve"} {
		launch(t, command, "-c", s.path("gateway.yaml")).stderr.Await(t, `the start is waiting for a device" device=hsm-1 step="opening, logging in and testing session 1 of`)
	}
}
