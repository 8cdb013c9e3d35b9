package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// check requires an exit code, and that the report matches each pattern.
func (s *setup) check(name string, code int, patterns ...string) string {
	s.t.Helper()
	p := launch(s.t, "check", "-c", s.path(name))
	_ = p.Wait()
	report := p.stdout.String()
	if p.ProcessState.ExitCode() != code {
		s.t.Fatalf("%s, want exit %d\n%s%s", p.ProcessState, code, report, &p.stderr)
	}
	for _, pattern := range patterns {
		matches(s.t, report, pattern)
	}
	return report + p.stderr.String()
}

func TestCheckLeavesARunningGatewayAlone(t *testing.T) {
	upstream := newTicker()
	s := initialise(t, upstream)
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem", "--max-sessions", "5"))
	s.check("gateway.yaml", 0, "ok +self-test", "ok +ledger: there is a store", "warn +signing.keys.0. in hsm-1: it signs, but it is simulated")
	absent(t, s.path("audit"))
	absent(t, s.path("state/.qifeng*"))

	gateway := s.serve()
	s.check("gateway.yaml", 0, "ok +ledger: a running gateway has it open", "warn +signing.keys.0.", "ok +route /http/")
	s.check("adapter.yaml", 0, "ok +gateway: it accepts our signature")
	if calls := upstream.calls.Load(); calls != 0 {
		t.Errorf("the upstream had %d calls", calls)
	}
	if got := s.send(testbed.Sign(s.partner, "GET", "/http/whole", "")); got.StatusCode != 200 || strings.Contains(gateway.stderr.String(), "ERROR") {
		t.Errorf("got %s\n%s", got.Status, &gateway.stderr)
	}

	s.edit("adapter.yaml", "bank/sign.pub.pem", "partner/enc.pub.pem")
	s.check("adapter.yaml", 1, "FAIL +gateway: .*\n +hint: Add the bank's present public key")
	s.edit("adapter.yaml", "app_id: demo-partner", "app_id: stranger")
	s.check("adapter.yaml", 1, "unknown_key\n +hint: The bank has no valid entry")
	s.edit("adapter.yaml", "gateway: ", "tunnel: "+s.gateway+"\ngateway: https://localhost:1 #")
	s.check("adapter.yaml", 1, "wrong_authority\n +hint: The host and port in gateway")
	s.edit("adapter.yaml", "dev: true", "dev: true\ndebug: true")
	s.check("adapter.yaml", 1, `FAIL +config: .*adapter.yaml:\d+: debug: unknown key`)
}

func TestCheckNamesEveryFailureWithAHint(t *testing.T) {
	s := initialise(t, samplebank.Handler("http://inside.invalid"))
	issuer := httptest.NewServer(sampleissuer.New("http://issuer.example", "bank"))
	defer issuer.Close()
	redis := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser)
	s.write("secret", "mistyped\n")
	s.edit("gateway.yaml", "state_dir: state", fmt.Sprintf(`instances: 2
redis: {addresses: [%q], username: gateway, password_file: secret}
issuers:
  - {name: good, issuer: %[2]q, audience: bank, jwks: {url: "%[2]s/jwks"}}
  - {name: moved, issuer: %[2]q, audience: bank, jwks: {url: "%[2]s/keys"}}
  - {name: strict, issuer: %[2]q, audience: bank, introspection: {url: "%[2]s/introspect", client_id: gateway, client_secret_file: secret}}`, redis.Address, issuer.URL))
	s.edit("gateway.yaml", "cedar: policy.cedar", "authzen: {url: "+s.upstream+"}")
	s.edit("gateway.yaml", "instances: 2", "instances: 2\ntracing: {endpoint: http://"+testkit.FreeAddress()+"}")
	s.edit("gateway.yaml", "dir: audit", "dir: secret/audit")
	s.edit("gateway.yaml", s.upstream+"/http/", "http://"+testkit.FreeAddress()+"/http/")
	s.edit("gateway.yaml", `accounts: ["*"]`, `accounts: ["*"]`+"\n        not_after: 2020-01-01")
	device := s.simulate(t.TempDir(), "bank/sign.key.pem", "--pin-tries", "9")
	wrongPIN := strings.Replace(device.devices(), device.dir+"/pin", s.path("secret"), 1)
	s.edit("gateway.yaml", softwareKey, "    - public_key: bank/sign.pub.pem\n      devices:\n"+wrongPIN+wrongPIN)

	report := s.check("gateway.yaml", 1,
		"FAIL +redis: .*\n +hint: Correct redis.username", "warn +tracing: .*\n +hint: Nothing listens",
		"ok +issuer good: usable keys in its JWKS: 1", "FAIL +issuer moved: .*404\n +hint: ", "FAIL +issuer strict: .*\n +hint: ",
		"FAIL +policy: .*404.*\n +hint: ", "FAIL +audit.dir: .*\n +hint: ", "FAIL +route /http/: .*\n +hint: Nothing listens", "ok +route /mcp",
		"warn +app demo-partner: the grant of service:demo-agent is not valid", "not tried, since another entry has its PIN.*\n +hint: Correct pin_file")
	if strings.Contains(report, "mistyped") {
		t.Error("a secret is in the report")
	}

	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, exitRefusedPIN, "the PIN is refused")

	s.write("password", "the-password")
	s.edit("gateway.yaml", "password_file: secret", "password_file: password")
	s.check("gateway.yaml", 1, "ok +redis")
	if keys := strings.TrimSpace(redis.CLI("dbsize")); keys != "0" {
		t.Errorf("the check wrote %s keys", keys)
	}
}

func TestCheckComparesToolsAndCardsWithTheirPins(t *testing.T) {
	t.Parallel()
	var version atomic.Int64
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/json"); testbed.AnswerProbe(w, r) {
			return
		} else if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, testbed.Card(fmt.Sprint("officer ", version.Load())))
			return
		}
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"balance","description":"%d","inputSchema":{"type":"object"}}]}}`, version.Load())
	}))
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json}")
	s.edit("gateway.yaml", "kind: a2a", "kind: a2a\n    card: card.json")
	s.write("tools.yaml", "catalogue: [{tools: [balance], class: {level: A2, impact: L1}}]")
	s.run(0, "", "card", "pin", "-c", s.path("gateway.yaml"))
	s.check("gateway.yaml", 0, "warn +route /mcp: .*refused: 1; ", "ok +route /a2a/: .*cards are as pinned")
	s.run(0, "", "tools", "pin", "-c", s.path("gateway.yaml"))
	s.check("gateway.yaml", 0, "ok +route /mcp: .*tools are as pinned")
	version.Add(1)
	s.check("gateway.yaml", 0, "warn +route /mcp: .*refused: 1; .*tools diff", "warn +route /a2a/: .*card diff")
}

func TestCheckAndMetricsSeeWhenACRLIsDue(t *testing.T) {
	t.Parallel()
	s, ca := initialise(t, newTicker()), devca.New("partners")
	succeed(t, ca.Server("127.0.0.1").Write(s.path("server")))
	s.write("ca.pem", string(ca.PEM()))
	s.edit("gateway.yaml", "dev: true", `dev: true
channel:
  tls: {certificate: server.pem, private_key: server.key.pem}
  clients: {ca: ca.pem, crls: [ca.crl], crl_reload: 50ms, optional: true}`)
	publish := func(in time.Duration) (metric string) {
		due := time.Now().Add(in)
		s.write("ca.crl", string(ca.CRL(due)))
		return regexp.QuoteMeta(fmt.Sprintf(`expiry_timestamp_seconds{kind="crl",name="CN=partners"} %g`, float64(due.Unix())))
	}
	stale := publish(-time.Minute)
	s.check("gateway.yaml", 1, `FAIL +channel.clients.crls: .*"CN=partners" was due.*\n +hint: Fetch a new CRL`)
	o := s.operate()
	o.awaitMetrics(stale)
	o.awaitMetrics(publish(time.Hour))
	s.check("gateway.yaml", 0, "ok +channel.clients.crls: up to date")
}

func TestCheckAsksTheAdaptersIssuerForAToken(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(nil)
	issuer := sampleissuer.New("http://"+server.Listener.Addr().String(), "bank")
	issuer.AddClient(sampleissuer.Client{ID: "acme", Secret: "right"})
	server.Config.Handler = issuer
	server.Start()
	defer server.Close()
	s := initialise(t, http.NotFoundHandler()) // no gateway runs, so each check exits 1
	s.edit("adapter.yaml", "dev: true", "dev: true\noauth: {token_endpoint: "+server.URL+"/token, client_id: acme, client_secret_file: secret, grants: [client_credentials]}")
	s.write("secret", "mistyped")
	if report := s.check("adapter.yaml", 1, "FAIL +oauth: .*invalid_client.*\n +hint: Compare client_id"); strings.Contains(report, "mistyped") {
		t.Error("the secret is in the report")
	}
	s.write("secret", "right")
	s.check("adapter.yaml", 1, "ok +oauth: the issuer gives a token")
}

func TestCheckCreatesNoStore(t *testing.T) {
	s := initialise(t, newTicker())
	succeed(t, os.RemoveAll(s.path("state")))
	s.check("gateway.yaml", 0, "state can be created", "warn +ledger: there is no store yet")
	absent(t, s.path("state"))
}
