package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// An operator is at the admin listener of a running gateway.
type operator struct {
	*process
	t          testing.TB
	client     *http.Client
	url, token string
}

func (s *setup) operate(flags ...string) *operator {
	gateway := s.serve(flags...)
	gateway.stderr.Await(s.t, "the status page")
	url := regexp.MustCompile(`url[=":]+(http://[\d.:]+)`).FindStringSubmatch(gateway.stderr.String())[1]
	return &operator{gateway, s.t, http.DefaultClient, url, strings.TrimSpace(s.read(devsetup.AdminTokenFile))}
}

func (o *operator) ask(method, path, authorization string) (int, string) {
	request := testkit.Must(http.NewRequest(method, o.url+path, nil))
	request.Header.Set("Authorization", authorization)
	response := testkit.Must(o.client.Do(request))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(testkit.Must(io.ReadAll(response.Body)))
}

func (o *operator) get(path string, want int) string {
	o.t.Helper()
	status, body := o.ask("GET", path, "Bearer "+o.token)
	if status != want {
		o.t.Errorf("%s gave %d, want %d: %.200s", path, status, want, body)
	}
	return body
}

// awaitMetrics waits for a line that matches each pattern.
func (o *operator) awaitMetrics(patterns ...string) {
	o.t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^qifeng_" + pattern + "$")
		testkit.Eventually(o.t, "the metrics have "+pattern, func() bool { return line.MatchString(o.get("/metrics", 200)) })
	}
}

func (o *operator) awaitReadiness(status int, says string) {
	o.t.Helper()
	testkit.Eventually(o.t, "readiness says "+says, func() bool {
		got, body := o.ask("GET", "/readyz", "")
		return got == status && strings.Contains(body, says)
	})
}

func (o *operator) reload(says string) {
	o.t.Helper()
	before := strings.Count(o.stderr.String(), says)
	_ = o.Process.Signal(syscall.SIGHUP)
	testkit.Eventually(o.t, "the log says "+says, func() bool { return strings.Count(o.stderr.String(), says) > before })
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	program, err := exec.LookPath("../../.tools/promtool")
	if err != nil {
		program, err = exec.LookPath("promtool")
	}
	testkit.Need(t, "promtool", err)
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func TestAdminListenersAreProtectedAndRunSideBySide(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	o, other := s.operate(), initialise(t, http.NotFoundHandler()).operate()
	for _, path := range []string{"/", "/status.js", "/status.json", "/metrics", "/debug/pprof/heap", "/livez/"} {
		for _, shown := range []string{"", "Bearer ", "Basic Og==", "Bearer " + other.token, "Bearer " + o.token[1:], o.token} {
			if status, _ := o.ask("GET", path, shown); status != 401 {
				t.Errorf("%s with %q gave %d", path, shown, status)
			}
		}
	}
	if status, _ := o.ask("GET", "/livez", ""); status != 200 {
		t.Errorf("liveness gave %d", status)
	}
	if status, _ := o.ask("POST", "/status.json", "Bearer "+o.token); status != 405 {
		t.Errorf("a POST gave %d", status)
	}
	matches(t, o.get("/debug/pprof/heap", 404), "profiles are off")

	ca, oldToken := devca.New("operations"), o.token
	if err := ca.Server("127.0.0.1").Write(s.path("admin")); err != nil {
		t.Fatal(err)
	}
	o.token = "a new token for the operators"
	s.write(devsetup.AdminTokenFile, "\ufeff"+o.token+"\r\n\r\n")
	s.edit("gateway.yaml", "\nadmin:", "\nadmin:\n  pprof: true\n  tls: {certificate: admin.pem, private_key: admin.key.pem}")
	o.reload("the config was reloaded")
	o.url, o.client = strings.Replace(o.url, "http", "https", 1), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool()}}}
	if status, _ := o.ask("GET", "/metrics", "Bearer "+oldToken); status != 401 {
		t.Errorf("the old token gave %d", status)
	}
	for _, profile := range []string{"heap", "goroutine?debug=2", "profile?seconds=0.01"} {
		if !strings.HasPrefix(o.get("/debug/pprof/"+profile, 200), "\x1f\x8b") {
			t.Errorf("%s is not in the binary form", profile)
		}
	}
	o.get("/debug/pprof/profile?seconds=121", 400)
	o.get("/debug/pprof/cmdline", 404)
	o.awaitMetrics(`expiry_timestamp_seconds{kind="certificate",name="admin.tls"} .*`)

	other.kill()
	taken := initialise(t, http.NotFoundHandler())
	taken.edit("gateway.yaml", "127.0.0.1:0", strings.TrimPrefix(o.url, "https://"))
	launch(t, "serve", "-c", taken.path("gateway.yaml")).expectExit(t, 1, "admin.listen: ")
}

func TestReadinessFollowsSignerStoreAndPolicy(t *testing.T) {
	t.Parallel()
	var policyUp atomic.Bool
	policy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !policyUp.Load() {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, `{"decision":false}`)
	}))
	t.Cleanup(policy.Close)
	s, redis := initialise(t, http.NotFoundHandler()), testkit.StartRedis(t, testkit.Durable)
	device := s.simulate(t.TempDir(), "bank/sign.key.pem")
	s.sealWith(device)
	s.edit("gateway.yaml", "cedar: policy.cedar", "authzen: {url: "+policy.URL+"}")
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"']}")
	o := s.operate("--first-start")

	o.stderr.Await(t, "check=pdp")
	o.awaitReadiness(503, "signer ok\nstore ok\npdp failing\naudit ok")
	policyUp.Store(true)
	o.awaitReadiness(200, "pdp ok")
	device.kill()
	redis.Kill()
	o.awaitReadiness(503, "signer failing\nstore failing\npdp ok")
	o.awaitMetrics(`ready{check="store"} 0`, `device_up{device="hsm-1",key="\w+"} 0`)
	o.get("/livez", 200)
	redis.Start()
	o.awaitReadiness(503, "signer failing\nstore ok")
}

func TestAGatewayThatLostItsNoncesIsNotReady(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	s.edit("gateway.yaml", "state_dir: state", "state_dir: empty")
	o := s.operate()
	o.stderr.Await(t, "check=store")
	o.awaitReadiness(503, "store failing")
}

func TestMetricsCountWhatHappensAndAreAllDocumented(t *testing.T) {
	t.Parallel()
	bank := http.NewServeMux()
	bank.Handle("/", samplebank.Handler(""))
	bank.Handle("/http/silent", newTicker())
	s := initialise(t, bank)
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem"))
	s.edit("gateway.yaml", "- public_key: partner/sign.pub.pem", "- {public_key: partner/sign.pub.pem, not_after: 2100-01-01}")
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml}")
	s.write("tools.yaml", "catalogue: [{tools: [reconcile], class: {level: A2, impact: L1}}]")
	s.edit("gateway.yaml", "\nroutes:", fmt.Sprintf("\nroutes:\n  - {path: /many, kind: 'mcp', servers: [{name: a, upstream: %q}]}", s.upstream+"/mcp"))
	o := s.operate()

	rates := testbed.Sign(s.partner, "GET", "/http/rates", "")
	s.send(rates)
	refusal := string(testkit.Must(io.ReadAll(s.send(rates).Body)))
	o.stderr.Await(t, "msg=refused request="+regexp.MustCompile(`"request_id":"(\w+)"`).FindStringSubmatch(refusal)[1])
	s.send(testbed.Sign(s.partner, "GET", "/elsewhere", ""))
	testkit.Must(io.ReadAll(s.send(testbed.Sign(s.partner, "GET", "/http/statement", "")).Body))
	reader := testbed.Dial(t, s.gateway)
	reader.Send(testbed.Sign(s.partner, "GET", "/http/silent", "").Wire())
	o.awaitMetrics(`streams_open{app="demo-partner"} 1`, `events_total 3`, `streams_ended_total{reason="complete"} 1`,
		`calls_total{route="/http/",status="2xx"} 3`, `calls_total{route="",status="4xx"} 1`, `call_duration_seconds_count{route="/http/"} 3`,
		`refusals_total{code="replayed",stage="admission"} 1`, `refusals_total{code="no_route",stage="call"} 1`,
		`batch_size_count [1-9]\d*`, `sign_duration_seconds_count [1-9]\d*`, `ledger_lag_seconds .*[1-9].*`, `device_sessions{.*state="idle"} 4`,
		`expiry_timestamp_seconds{kind="signing_key",name="demo-partner .*demo-agent"} 4.1024448e\+09`, `config_reload_ok 1`)
	_ = reader.Close()
	o.awaitMetrics(`streams_open{app="demo-partner"} 0`, `streams_ended_total{reason="left"} 1`)

	version := regexp.MustCompile(`config_info{version="\w+"} 1`).FindString(o.get("/metrics", 200))
	s.edit("gateway.yaml", "kind: mcp", "kind: mpc")
	o.reload("the config was not reloaded")
	o.awaitMetrics(`config_reload_ok 0`, version)
	s.edit("gateway.yaml", "kind: mpc", "kind: mcp # again")
	o.reload("the config was reloaded")
	o.awaitMetrics(`config_reload_ok 1`, `events_total 3`, `config_reload_timestamp_seconds .*`)
	metrics := o.get("/metrics", 200)
	if strings.Contains(metrics, version) {
		t.Errorf("%s outlasts a reload", version)
	}

	manual, rules := string(testkit.Must(os.ReadFile("../../docs/operators/monitoring.md"))), string(testkit.Must(os.ReadFile("../../deploy/alerts.yml")))
	for _, check := range []struct{ from, pattern, in, as string }{
		{metrics, `# TYPE (qifeng_\w+)`, manual, "| `%s`"},
		{manual, "\\| `(qifeng_\\w+)`", metrics, "# TYPE %s "},
		{rules, `(qifeng_\w+)`, metrics + strings.ReplaceAll(readPage("docs/operators/services.md").prose, "| `", ""), "\n%s"},
		{rules, `alert: (\w+)`, readPage("docs/operators/operations.md").prose, "| `%s`"},
	} {
		found := regexp.MustCompile(check.pattern).FindAllStringSubmatch(check.from, -1)
		for _, name := range found {
			if want := fmt.Sprintf(check.as, name[1]); !strings.Contains(check.in, want) {
				t.Errorf("%q is missing", want)
			}
		}
		if len(found) < 10 {
			t.Errorf("%s matches only %q", check.pattern, found)
		}
	}
	promtool(t, metrics, "check", "metrics")
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", "../../deploy/alerts.yml")
	promtool(t, "", "test", "rules", "../../deploy/alerts.test.yml")
}
