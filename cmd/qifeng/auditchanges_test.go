package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func stop(t *testing.T, gateway *process) {
	t.Helper()
	_ = gateway.Process.Signal(syscall.SIGTERM)
	gateway.expectExit(t, 0, "")
}

// awaitChanges waits until "audit changes" prints something that matches.
func (s *setup) awaitChanges(pattern string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the changes have "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(s.audit(0, "", "changes")) })
}

// runAs runs a command as a person does through sudo.
func (s *setup) runAs(person string, args ...string) {
	s.t.Helper()
	command := exec.Command(testkit.Must(os.Executable()), append(args, "-c", s.path("gateway.yaml"))...)
	command.Env = append(os.Environ(), "SUDO_USER="+person)
	launchCommand(s.t, command).expectExit(s.t, 0, "")
}

func TestChangesAreRecordedWithWhoMadeThem(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler(""))
	s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json}")
	s.edit("gateway.yaml", "kind: a2a", "kind: a2a\n    card: card.json")
	s.write("tools.yaml", "catalogue: [{tools: [reconcile], class: {level: A2, impact: L1}}]")
	s.run(0, "", "key", "generate", s.path("acme/sign"))

	// While no gateway runs.
	s.runAs("ann", "card", "pin")
	s.runAs("bob", "app", "add", "acme", "--signing-key", s.path("acme/sign.pub.pem"), "--operation", "*")
	s.runAs("cai", "revoke", "--subject", "eve", "--reason", "phished")
	s.runAs("dan", "revoke", "--subject", "eve", "--lift")
	s.runAs("cai", "revoke", "--app", "acme", "--tool", "<b>pay</b>", "--for", "1h")
	s.check("gateway.yaml", 0, `warn +revocations: 1 in force.*\n +tool "<b>pay</b>" of the app acme, since`)

	o := s.operate()
	s.awaitChanges(`(?s)revoke subject:eve by cai@\S+ as \S+\n  reason: phished\n\S+ lift subject:eve by dan@.*revoke tool:<b>pay</b> by cai@.*app: acme\n  until: `)
	s.awaitChanges(`pin route:/a2a/ by ann@.*\n  card:\S+: \(none\) → \w{64}`)
	s.awaitChanges(`register app:acme by bob@.*\n(  .*\n)*  apps\[acme\]\S+public_key: \(none\) → \S+ \(key \w{32}\)`)
	matches(t, o.get("/status.json", 200), `"revoked":\[\{"kind":"tool","id":"<b>pay</b>","app":"acme",[^{]*\}\],"revocations":1`)

	s.runAs("fay", "tools", "pin")
	s.awaitChanges(`pin route:/mcp by fay@.*\n(  .*\n)*  tool:reconcile: \(none\) → \w{64}`)
	s.edit("gateway.yaml", "id: demo-partner", "id: demo-partner\n    tenants: [east]")
	o.reload("the config was reloaded")
	s.awaitChanges(`reload config:\w+ by owner:\S+\n  apps\[demo-partner\].tenants\[east\]: \(none\) → east\n$`)
	s.edit("gateway.yaml", "tenants: [east]", "tenant: east")
	o.reload("the config was not reloaded")
	s.edit("gateway.yaml", "tenant: east", "tenants: [east]")
	s.awaitChanges(`reload by owner:\S+\n  failed: .*unknown key`)
	stop(t, o.process)

	// A key is swapped behind the config's back, and nothing else is recorded again.
	before := s.audit(0, "", "changes")
	s.write("apps/app-acme/sign.pub.pem", s.read("bank/sign.pub.pem"))
	stop(t, s.serve())
	matches(t, strings.TrimPrefix(s.audit(0, "", "changes"), before), `^\S+ configure config:\w+ by owner:\S+\n  apps\[acme\]\S+: \S+ \(key \w+\) → \S+ \(key \w+\)\n$`)
	s.audit(0, "in 1 chain\n", "verify", "--max-unsealed", "0s")
}

func TestACutTailIsFoundAlsoAfterTheLedgerIsRestored(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	stop(t, s.serve())
	segment := testkit.Must(filepath.Glob(s.path("audit/*/*.jsonl")))[0]
	earlier := testkit.Must(os.ReadFile(segment))
	stop(t, s.serve())
	s.revoke(0, "", "--subject", "eve")
	s.ledger(0, "", "export", s.path("backup"))
	succeed(t, errors.Join(os.RemoveAll(s.path("state")), os.WriteFile(segment, earlier, 0o600)))
	s.audit(0, "No ledger confirms chain", "verify")

	s.ledger(0, "", "import", s.path("backup"))
	s.audit(1, "was cut", "verify")
	s.audit(1, "was cut", "export", s.path("export"))
	gateway := s.serve()
	gateway.stderr.Await(t, "ALERT: an audit chain is damaged")
	s.audit(1, "was cut", "verify")
	s.audit(1, "has no note", "forget", "0000000000000000", "--reason", "a slip")
	s.audit(0, "", "forget", filepath.Base(filepath.Dir(segment)), "--reason", "restored from tape")
	s.awaitChanges(`(?s)import file:backup by .*revoke subject:eve by .*forget chain:\w+ by .*restored from tape`)
}

func TestVerifyDoesNotPassWithoutItsRedis(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	stop(t, s.serve())
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+testkit.FreeAddress()+"']}")
	s.audit(2, "not compared with the ledger", "verify")
	s.audit(0, "No ledger confirms", "verify", s.path("audit"))
}

func TestTheBankProvesARequest(t *testing.T) {
	t.Parallel()
	s := initialise(t, http.NotFoundHandler())
	gateway := s.serve()
	served, refused := testbed.Sign(s.partner, "POST", "/http/pay?to=secret", "100 yuan"), testbed.Sign(s.partner, "GET", "/nowhere", "")
	s.send(served)
	s.send(refused)
	stop(t, gateway)
	request := "--request=" + served.Digest().String()[:12]
	if log := s.audit(0, "", "search", "--json"); strings.Contains(log, "secret") || strings.Contains(log, served.BodyDigest.String()) {
		t.Errorf("the log has %s", log)
	}
	if base := s.audit(0, "proved", "prove", request, "--body", s.write("body", "100 yuan")); base != string(served.Base) {
		t.Errorf("got %q", base)
	}
	s.audit(0, "proved", "prove", "--request", refused.Digest().String())
	s.audit(1, "not the body that was signed", "prove", request, "--body", s.write("body", "900 yuan"))
	s.audit(1, "has no request", "prove", "--request", "0000000000")

	// Years later, from an export, when both keys have left the config.
	s.audit(0, "", "export", s.path("export"))
	later := []string{"audit", "prove", "--key", s.path("bank/sign.pub.pem"), s.path("export"), request, "--ledger-key"}
	s.run(2, "--ledger-key", append(later, s.write("other.key", strings.Repeat("ab", 16)))...)
	s.run(2, "--partner-key", append(later, s.path("bank/ledger.key"), "--partner-key", s.path("bank/sign.pub.pem"))...)
	s.run(0, "proved", append(later, s.path("bank/ledger.key"), "--partner-key", s.path("partner/sign.pub.pem"), "--out", s.path("proof"))...)
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	if out, err := exec.Command("openssl", "dgst", "-sm3", "-verify", s.path("partner/sign.pub.pem"), "-sigopt", "distid:1234567812345678",
		"-signature", s.path("proof/signature.der"), s.path("proof/base")).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// The first release's gateway wrote this log and ledger: one call, and a revocation. They are never made again.
const frozenGateway = "testdata/gateway-1/"

func TestTheFirstReleasesLogAndLedgerGoOn(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	succeed(t, errors.Join(os.RemoveAll(s.path("state")), os.CopyFS(s.dir, os.DirFS(frozenGateway)), os.Rename(s.path("ledger.key"), s.path("bank/ledger.key"))))
	key := "--key=" + s.path("bank.pub.pem")
	s.audit(0, "No ledger confirms chain", "verify", key)
	matches(t, s.audit(0, "", "search", key), `path:/http/rates`)
	s.audit(1, "of an earlier release", "prove", key, "--request", "e9e6d4f2")

	gateway := s.serve()
	if status := s.status(); status != 200 || strings.Contains(gateway.stderr.String(), "ALERT") {
		t.Errorf("got %d, and the log has %s", status, &gateway.stderr)
	}
	stop(t, gateway)
	var chain audit.Chain
	succeed(t, json.Unmarshal([]byte(s.audit(0, "in 1 chain\n", "verify", key, "--json")), &chain))
	if chain.First != 1 || chain.Sealed < 10 || chain.Noted != chain.Last {
		t.Errorf("got %+v", chain)
	}
	matches(t, s.revoke(0, "", "--list"), "mallory.*left the firm")
	s.ledger(0, "", "check")
}
