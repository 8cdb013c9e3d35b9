package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

// A guardedBank is the sample bank, open only to calls with a context under the keys that it was last given.
type guardedBank struct {
	address string
	handler atomic.Pointer[http.Handler]
	used    sync.Map // the contexts, which outlast a change of keys
}

func (b *guardedBank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*b.handler.Load()).ServeHTTP(w, r)
}

func (b *guardedBank) accept(keyFiles ...string) {
	options := behind.Options{Audience: b.address, FirstUse: func(_ context.Context, id string, _ time.Time) (bool, error) {
		_, used := b.used.LoadOrStore(id, true)
		return !used, nil
	}}
	for _, file := range keyFiles {
		options.Keys = append(options.Keys, testkit.Must(behind.ReadKey(file)))
	}
	b.handler.Store(new(testkit.Must(behind.Require(options))(samplebank.Handler("http://" + b.address))))
}

// An agentCall is made to a partner's adapter, and its answer must hold a text.
type agentCall struct{ method, target, body, wants string }

var (
	ratesCall     = agentCall{"GET", "/http/rates", "", "USD/CNY"}
	statementCall = agentCall{"GET", "/http/statement", "", "46250.00"}
	reportCall    = agentCall{"POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"credit_report","arguments":{"customer":"0571-001"}}}`, "138****8000"}
	loanCall      = agentCall{"POST", "/a2a/message:stream", `{"message":{"messageId":"NEW","role":"ROLE_USER","parts":[{"text":"a loan"}]}}`, "TASK_STATE_COMPLETED"}
)

// An agent is a client of MCP 2025-11-25 and A2A 1.0.
type agent struct {
	adapter, token string
	sent           atomic.Int64
}

func (a *agent) make(c agentCall) (answer, digest string, _ error) {
	request := testkit.Must(http.NewRequest(c.method, "http://"+a.adapter+c.target, strings.NewReader(strings.Replace(c.body, "NEW", fmt.Sprint("m", a.sent.Add(1)), 1))))
	request.Header = http.Header{"Authorization": {"Bearer " + strings.TrimSpace(a.token)}, "Content-Type": {"application/json"},
		"Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {"2025-11-25"}, "A2a-Version": {"1.0"}}
	response, err := (&http.Client{Timeout: time.Minute}).Do(request)
	if err != nil {
		return "", "", err
	}
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil || response.StatusCode != http.StatusOK || !strings.Contains(string(body), c.wants) {
		err = errors.Join(err, fmt.Errorf("%s: %s: %s", c.target, response.Status, body))
	}
	return string(body), response.Header.Get("Qifeng-Request-Digest"), err
}

// A workload has agents repeat calls, none of which may fail.
type workload struct {
	t       *testing.T
	done    []*atomic.Int64 // by each loop
	running context.Context
	stop    func()
	loops   sync.WaitGroup
}

func newWorkload(t *testing.T) *workload {
	running, cancel := context.WithCancel(t.Context())
	w := &workload{t: t, running: running}
	w.stop = func() { cancel(); w.loops.Wait() }
	return w
}

func (w *workload) repeat(a *agent, calls ...agentCall) {
	for _, c := range calls {
		done := new(atomic.Int64)
		w.done = append(w.done, done)
		w.loops.Go(func() {
			for ; w.running.Err() == nil; done.Add(1) {
				if _, _, err := a.make(c); err != nil {
					w.t.Errorf("a call failed: %v", err)
				}
				time.Sleep(20 * time.Millisecond) // within the default rate limit
			}
		})
	}
}

// outlasts reloads a process, and waits until every loop has made a whole call since.
func (w *workload) outlasts(p *process, change string) {
	w.t.Helper()
	p.reload(w.t, reloaded)
	var before []int64
	for _, done := range w.done {
		before = append(before, done.Load())
	}
	for i, done := range w.done {
		testkit.Eventually(w.t, "calls go on after "+change, func() bool { return done.Load() >= before[i]+2 })
	}
	if w.t.Failed() {
		w.t.Fatalf("that was by the time of %s:\n%s", change, &p.stderr)
	}
}

func TestAPartnerGoesFromFirstContactToADispute(t *testing.T) {
	t.Parallel()
	testkit.NeedCgo(t)
	upstream := new(guardedBank)
	bank := initialise(t, upstream, "--rehearsal")
	upstream.address = strings.TrimPrefix(bank.upstream, "http://")
	upstream.accept(bank.path("bank/context.key"))
	if strings.Contains(bank.read("gateway.yaml")+bank.read("adapter.yaml"), "dev:") {
		t.Fatal("the rehearsal is in development mode")
	}
	device := bank.listening("hsm", "simulate", bank.path("hsm"))
	gateway := bank.serve()
	bank.serveAdapter()
	first := &agent{adapter: bank.adapter, token: bank.read("partner/agent.token")}
	load := newWorkload(t)
	defer load.stop()
	load.repeat(first, reportCall)

	// The second partner and the bank exchange one file each, and compare fingerprints.
	acme, asked := enrol(t)
	answered := fingerprint(t, "Reply", bank.grant(0, "", acme.path("acme.request"), "--expect", asked))
	load.outlasts(gateway, "onboarding")
	acme.accept(0, "", acme.path("acme.reply"), "--expect", answered)
	adapter, second := acme.serveAdapter(), &agent{adapter: acme.adapter, token: acme.read("agent.token")}

	// Its keys are in software, so at first it reaches only what is public.
	load.repeat(second, ratesCall)
	for _, c := range []agentCall{statementCall, reportCall, loanCall} {
		answer, _, _ := second.make(c)
		matches(t, answer, "(?i)software_keys")
	}
	matches(t, acme.call(0, "", "/mcp", "--mcp", "tools/list"), `"tools":\[\]`)
	bank.app(0, "", "renew", "acme", "--accept-software-keys")
	load.outlasts(gateway, "accepting software keys")
	load.repeat(second, statementCall, reportCall, loanCall)
	disputed, digest, err := second.make(reportCall)
	succeed(t, err)

	rotatePartnersKeys(t, bank, acme, load, gateway, adapter)
	rotateBanksKeys(t, bank, upstream, load, gateway)
	device.kill()
	load.outlasts(gateway, "the end of the old device")
	load.stop()
	t.Logf("%d calls by the second partner", second.sent.Load())

	// Revoking it leaves the first partner alone.
	bank.revoke(0, "", "--app", "acme")
	testkit.Eventually(t, "it is revoked", func() bool { answer, _, _ := second.make(ratesCall); return strings.Contains(answer, "revoked") })
	bank.app(0, "", "remove", "acme")
	gateway.reload(t, reloaded)
	_, _, err = first.make(reportCall)
	succeed(t, err)

	// The dispute is over a call from before all that, so every key that made it is retired.
	keys := []string{"verify", "--keys", acme.path("adapter.yaml"), acme.path("evidence"), "--allow-cut", "--decrypt-key", acme.path("keys-2/enc.key.pem")}
	matches(t, acme.run(1, "", keys...), "rejected.*encrypted for key")
	acme.run(3, "0 rejected", append(keys, "--decrypt-key", acme.path("keys-1/enc.key.pem"))...) // a refusal without a seal is cut
	asking := func(code int, says, answer string, command ...string) {
		acme.run(code, says, append(command, "--keys", acme.path("adapter.yaml"), acme.path("evidence"), "--request-digest", digest[:12],
			"--decrypt-key", acme.path("keys-1/enc.key.pem"), "--request", acme.write("question", reportCall.body), "--payload", acme.write("answer", answer))...)
	}
	asking(1, "does not match", strings.ReplaceAll(disputed, "200000.00", "900000.00"), "verify")
	asking(0, "", disputed, "evidence", "export", "-o", acme.path("exchange.html"))
	partnerKey := testkit.Must(filepath.Glob(bank.path("apps/app-acme+*/sign.pub.pem")))
	acme.run(0, "", "verify", "--key", bank.path("bank/sign.pub.pem"), "--partner-key", partnerKey[0], "--partner-key", partnerKey[1], acme.path("exchange.html"))
	matches(t, acme.read("exchange.html"), `200000\.00`)
	matches(t, bank.run(0, "", "audit", "search", "-c", bank.path("gateway.yaml"), "--key", bank.path("bank/sign.pub.pem"), "--request", digest[:12]), "acme.*credit_report")
}

func rotatePartnersKeys(t *testing.T, bank, acme *setup, load *workload, gateway, adapter *process) {
	old := acme.read("adapter.yaml")
	asked := fingerprint(t, "Request", acme.run(0, "", "partner", "rotate", acme.dir))
	answered := fingerprint(t, "Reply", bank.app(0, "", "rotate", acme.path("acme-keys-2.request"), "--expect", asked))
	load.outlasts(gateway, "adding the partner's keys")
	acme.accept(0, "", acme.path("acme-keys-2.reply"), "--expect", answered)
	acme.accept(1, "or newer ones", acme.path("acme.reply"))
	load.outlasts(adapter, "the partner's switch")
	bank.app(0, "", "rotate", "acme", "--finish")
	load.outlasts(gateway, "retiring the partner's keys")

	// Each old key is now useless, even with the others new.
	for key, refusal := range map[string]string{"signing_key": "unknown_key", "decryption_key": "decryption", "tls": "wrong_certificate"} {
		draft := testkit.Must(config.NewDraft(acme.path("mixed.yaml"), []byte(acme.read("adapter.yaml"))))
		draft.Set(config.Path{key}, testkit.Must(config.NewDraft("", []byte(old))).Get(config.Path{key}))
		succeed(t, draft.Save())
		matches(t, acme.run(1, "", "call", "-c", acme.path("mixed.yaml"), "/http/rates"), refusal)
	}
}

func rotateBanksKeys(t *testing.T, bank *setup, upstream *guardedBank, load *workload, gateway *process) {
	// The signing key, in a second device. The adapters are told nothing.
	succeed(t, keyfile.Generate(bank.path("bank/next")))
	old := regexp.MustCompile(`    - public_key: bank/sign.pub.pem\n(      .*\n)+`).FindString(bank.read("gateway.yaml"))
	next := "    - public_key: bank/next.pub.pem\n      not_before: " + time.Now().Format(time.RFC3339) + "\n      devices:\n" + bank.simulate(t.TempDir(), "bank/next.key.pem").devices()
	bank.edit("gateway.yaml", old, old+next)
	load.outlasts(gateway, "the bank's new signing key")
	bank.edit("gateway.yaml", old, "")
	load.outlasts(gateway, "retiring the bank's signing key")

	// The TLS certificate, from the same CA.
	ca := testkit.Must(tls.LoadX509KeyPair(bank.path("bank/clients-ca.pem"), bank.path("bank/clients-ca.key.pem")))
	renewed := devca.Resume(ca).Server("127.0.0.1")
	succeed(t, renewed.Write(bank.path("bank/tls")))
	load.outlasts(gateway, "the bank's new certificate")
	conn := testkit.Must(tls.Dial("tcp", bank.gateway, bank.partner.TLS))
	if shown := conn.ConnectionState().PeerCertificates[0].Raw; conn.Close() != nil || !bytes.Equal(shown, renewed.Certificate.Raw) {
		t.Error("the gateway shows its old certificate")
	}

	// The context key, which the upstream takes first.
	master := bank.write("bank/next-master.key", fmt.Sprintf("%x", rand.Text()[:16]+rand.Text()[:16]))
	bank.run(0, "", "key", "derive", master, upstream.address, "-o", bank.path("bank/next-context.key"))
	upstream.accept(bank.path("bank/context.key"), bank.path("bank/next-context.key"))
	bank.edit("gateway.yaml", "master_key: bank/context-master.key", "master_key: bank/next-master.key")
	load.outlasts(gateway, "the new context key")
	upstream.accept(bank.path("bank/next-context.key"))

	// The ledger key.
	bank.write("bank/next-ledger.key", fmt.Sprintf("%x", rand.Text()[:16]))
	bank.edit("gateway.yaml", "    - bank/ledger.key", "    - bank/next-ledger.key\n    - bank/ledger.key")
	load.outlasts(gateway, "the new ledger key")
	matches(t, bank.ledger(0, "", "check"), `[1-9]\d* +[1-9]\d* +ledger.keys\[0\]\n\w+ +[1-9]\d* +[1-9]\d* +ledger.keys\[1\]`)
}
