package fuzz

import (
	"cmp"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var soakFlag = flag.Duration("soak", 0, "how long the soak lasts; by default it has only four faults")

const (
	// gaps is how many pauses between faults would fill the run.
	gaps = 300
	// bankKeys is more than the rounds that those allow.
	bankKeys = 40

	soakSettings = `
limits: {request_timeout: 2s, write_timeout: 2s, upstream_timeout: %[2]s}
apps:
  - id: demo-partner
    encryption_keys: [{public_key: partner/enc.pub.pem}]
    services: [{name: agent, signing_keys: [{public_key: partner/sign.pub.pem}], operations: ["*"], accounts: ["*"]}]
    limits: {rate: %[3]d}
routes:
  - {path: /a2a/, kind: a2a, upstream: "%[1]s/a2a/"}
  - {path: /mcp, kind: mcp, upstream: "%[1]s/mcp"}
  - {path: /http/, kind: http, methods: [GET, POST], upstream: "%[1]s/http/"}
  - {path: /secret/, kind: http, methods: [GET], upstream: "%[1]s/http/", encrypt: true}
`
)

// A soak is traffic and faults on the deployment that "qifeng admit" uses.
type soak struct {
	*deployment.Deployment
	t          *testing.T
	agent      *agent
	upstream   *httptest.Server
	partner    *partner
	adminToken string

	dice               *mathrand.Rand
	gap, outage        time.Duration
	reloads, rotations int
	faults             map[string]int
}

// The second gateway is restarted only at first, so that a leak has time to show in it.
const restless, longLived = 0, 1

func TestSoak(t *testing.T) {
	s, began := startSoak(t), time.Now()
	before := func(fifths time.Duration) bool { return time.Since(began) < *soakFlag*fifths/5 && !t.Failed() }
	traffic := s.startTraffic()
	defer traffic.stop()

	for s.suffer(s.rollingRestart()); before(1); s.suffer(s.rollingRestart()) {
		s.round()
	}
	for before(2) { // pools and caches fill
		s.round()
	}
	first, memory := s.atRest(traffic, nil), s.watchMemory()
	for s.round(); before(5); {
		s.round()
	}
	memory.judge(t)
	last := s.atRest(traffic, &first)
	t.Logf("the long-lived gateway at rest: %+v, and at the end %+v", first, last)
	if !last.within(first) {
		t.Error("goroutines or descriptors did not end flat")
	}

	traffic.stop()
	e := gather(t, s.agent, s.partner, openBook(t, s.Config(0)))
	e.report(t)
	traffic.report()
	n := e.tally()
	t.Logf("%s: faults %v; %s", time.Since(began).Round(time.Second), s.faults, n)
	if n.verified == 0 {
		t.Error("no task's event was verified, so the run shows nothing")
	}
	s.checkAuditLog()
}

func startSoak(t *testing.T) *soak {
	if missing := deployment.Missing(); len(missing) > 0 {
		testkit.Need(t, "the full set-up", errors.New(strings.Join(missing, ", ")))
	}
	seed := cmp.Or(*seedFlag, mathrand.Uint64())
	t.Logf("-seed %d -soak %s", seed, *soakFlag)
	s := &soak{
		// The race detector's own memory grows, so a long run is without it.
		Deployment: testkit.Must(deployment.New(buildCommand(t, *soakFlag == 0), t.TempDir(), false)),
		t:          t, agent: newAgent(), adminToken: rand.Text(), dice: mathrand.New(mathrand.NewPCG(seed, 0)), faults: map[string]int{},
		gap: max(*soakFlag/gaps, 50*time.Millisecond), outage: min(max(*soakFlag/30, 200*time.Millisecond), 6*time.Second),
	}
	mux := http.NewServeMux()
	mux.Handle("/a2a/", s.agent)
	mux.Handle("/mcp", samplebank.Handler(""))
	mux.HandleFunc("GET /http/rows", serveRows)
	mux.HandleFunc("POST /http/echo", s.serveEcho)
	s.upstream = httptest.NewServer(mux)
	t.Cleanup(s.upstream.Close)

	keys := testkit.Must(config.LoadAdapter(s.Path("adapter.yaml")))
	for n := range bankKeys {
		s.must(keyfile.Generate(s.Path(keyStem(n))))
		keys.BankKeys = append(keys.BankKeys, s.bankKey(keyStem(n)))
	}
	s.partner, s.Admins = newPartner(t, keys), []string{testkit.FreeAddress(), testkit.FreeAddress()}
	s.must(os.WriteFile(s.Path("admin.token"), []byte(s.adminToken), 0o600))
	s.configure("")
	t.Cleanup(s.stop)
	s.must(s.Start(t.Context()))
	return s
}

func keyStem(n int) string { return fmt.Sprint("bank/next-", n) }

func (s *soak) bankKey(stem string) envelope.TrustedKey {
	return envelope.TrustedKey{Key: testkit.Must(keyfile.Public(s.Path(stem + ".pub.pem")))}
}

func (s *soak) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// configure changes the app each time, so that a reload has work to do.
func (s *soak) configure(extra string) {
	s.Settings = fmt.Sprintf(soakSettings, s.upstream.URL, answerWait, 10000+s.reloads) + extra
	s.must(s.Configure())
}

func (s *soak) stop() {
	if err := s.Stop(); err != nil {
		s.t.Error(err)
	}
	for _, g := range s.Gateways {
		log, _ := os.ReadFile(g.LogPath()) // none, if it never started
		if _, race, found := strings.Cut(string(log), "DATA RACE"); found {
			s.t.Errorf("a data race:%.8000s", race)
		} else if s.t.Failed() {
			s.t.Logf("the end of %s:\n%s", g.LogPath(), log[max(0, len(log)-3000):])
		}
	}
}

func (s *soak) checkAuditLog() {
	source := audit.Source{Paths: []string{s.Path("audit")}, Keys: envelope.NewKeyring(s.partner.keys.BankKeys...)}
	s.must(s.Stop())
	sends := 0
	report := testkit.Must(source.Search(audit.Query{}, func(r *audit.Record) error {
		if strings.HasPrefix(r.Operation, "Send") && r.Result != audit.Refused {
			sends++
		}
		return nil
	}))
	if _, delivered, _ := s.agent.truth(); report.Err() != nil || sends < len(delivered) {
		s.t.Errorf("the audit log has %d sends for %d that were forwarded: %v", sends, len(delivered), report.Err())
	}
}
