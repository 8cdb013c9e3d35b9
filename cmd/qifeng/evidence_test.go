package main

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestEvidenceProvesAnEncryptedAnswerThatItDoesNotHold(t *testing.T) {
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "balance 7") }), "--encrypt")
	s.serve()
	adapter := s.serveAdapter()
	_ = testkit.Must(http.Get("http://" + s.adapter + "/http/x?id=7")).Body.Close()
	adapter.kill()
	launch(t, "call", "-c", s.path("adapter.yaml"), "/http/y").expectExit(t, 0, "")

	verify := func(flags ...string) *process {
		return launch(t, append([]string{"verify", "--key", s.path("bank/sign.pub.pem"), s.path("evidence")}, flags...)...)
	}
	all := verify().expectExit(t, 0, "2 complete")
	if n := strings.Count(all.stderr.String(), "unfinished"); n != 1 {
		t.Errorf("%d files are unfinished, and only one writer was killed", n)
	}
	one := "--request-digest=" + all.stdout.String()[:64]
	disclosed := verify(one, "--disclose-key", "--decrypt-key", s.path("partner/enc.key.pem")).expectExit(t, 0, "unconfirmed without @query")
	key := "--content-key=" + s.write("key", "\ufeff"+strings.ToUpper(disclosed.stdout.String())+"\r\n")
	payload := "--payload=" + s.write("payload", "balance 7")
	proved := verify(one, key, payload, "--restore=@query:?id=7", "--partner-key", s.path("partner/sign.pub.pem"))
	if got := proved.expectExit(t, 0, "matches the body").stdout.String(); got != "" {
		t.Errorf("redacted evidence gave %q", got)
	}
	verify(one, payload).expectExit(t, 1, "give --content-key")
	verify(one, key, "--payload", s.write("other", "balance 8")).expectExit(t, 1, "does not match")
	verify(one, "--content-key", s.write("wrong", strings.Repeat("0", 32))).expectExit(t, 1, "rejected")
	verify(payload).expectExit(t, 2, "--request-digest")
}

// The files are from an adapter of format 1, and are never made again. Each has a whole
// response and a stream; the first is redacted, and the second keeps its payloads.
const frozenEvidence = "testdata/evidence-1"

func verifyFrozen(t *testing.T, flags ...string) *process {
	return launch(t, append([]string{"verify", "--keys", frozenEvidence + "/bundle.yaml", frozenEvidence}, flags...)...)
}

func frozenRequests(t *testing.T) []string {
	return regexp.MustCompile(`(?m)^\w{64}`).FindAllString(verifyFrozen(t).expectExit(t, 0, "4 exchanges: 4 complete").stdout.String(), -1)
}

func TestEvidenceOfFormat1StillVerifies(t *testing.T) {
	s, requests := &setup{t: t, dir: t.TempDir()}, frozenRequests(t)
	verifyFrozen(t, "--request-digest", requests[1], "--payload", s.write("payload", "余额 two")).expectExit(t, 0, "matches event 2")
	verifyFrozen(t, "--request-digest", requests[1], "--payload", s.write("saved", "余额 two\r\n")).expectExit(t, 1, "final newline")
	if got := verifyFrozen(t, "--request-digest", requests[3]).expectExit(t, 0, "").stdout.String(); got != "data: one\n\ndata: 余额 two\n\n" {
		t.Errorf("printed %q", got)
	}
	s.write("bank.pub.pem", string(testkit.Must(os.ReadFile(frozenEvidence+"/bank.pub.pem"))))
	retired := s.write("bundle.yaml", "bank_keys: [{public_key: bank.pub.pem, not_after: 2020-01-01T00:00:00Z}]")
	launch(t, "verify", "--keys", retired, frozenEvidence).expectExit(t, 1, "4 rejected")
}

func TestOpenSSLAgreesWithWhatVerifyExplains(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	explained := verifyFrozen(t, "--explain", "--request-digest", frozenRequests(t)[1]).expectExit(t, 0, "").stdout.String()
	last := map[string]string{}
	for line := range strings.Lines(explained) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		last[name] = value
	}
	s, key := &setup{t: t, dir: t.TempDir()}, filepath.Join(frozenEvidence, "bank.pub.pem")
	file := func(name string) string { return s.write(name, string(testkit.Must(hex.DecodeString(last[name])))) }
	if out, err := exec.Command("openssl", "dgst", "-sm3", "-verify", key, "-sigopt", "distid:1234567812345678",
		"-signature", file("signature_der"), file("statement_hex")).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	checkSeal(t, key, last["chain_hash"], last["seal"], "Verified OK")
	checkSeal(t, key, last["payload_digest"], last["seal"], "another chain hash")
}

func TestTheSealScriptClimbsUnevenTrees(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	private := testkit.Must(sm2.GenerateKey(rand.Reader))
	spki := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: testkit.Must(smx509.MarshalPKIXPublicKey(private.Public()))})
	key := (&setup{t: t, dir: t.TempDir()}).write("bank.pem", string(spki))

	var tree envelope.Tree
	leaves := []envelope.Digest{{1}, {2}, {3}, {'\n'}, {5}, {0xff, '\\'}, {7}}
	statement := tree.Build(leaves, testkit.Must(envelope.NewPublicKey(private.Public())).ID(), time.Now())
	signature := testkit.Must(envelope.Sign(private, statement))
	seal := func(i int) string { return string(tree.AppendSeal(nil, i, signature)) }
	for _, i := range []int{0, 3, 5, 6} {
		checkSeal(t, key, leaves[i].String(), seal(i), "Verified OK")
	}
	for index, says := range map[string]string{"1": "does not verify", "6": "too long", "7": "out of range"} {
		checkSeal(t, key, leaves[0].String(), strings.Replace(seal(0), `"index":0`, `"index":`+index, 1), says)
	}
	checkSeal(t, frozenEvidence+"/bank.pub.pem", leaves[0].String(), seal(0), "names another key")
}

func checkSeal(t *testing.T, key, chainHash, seal, says string) {
	t.Helper()
	out, err := exec.Command("../../docs/check-seal.sh", key, chainHash, seal).CombinedOutput()
	exit, failed := errors.AsType[*exec.ExitError](err)
	if !strings.Contains(string(out), says) || failed == (says == "Verified OK") || failed && exit.ExitCode() != 1 {
		t.Errorf("%s: %v, want %q\n%s", seal, err, says, out)
	}
}

func TestVerifyMissesEvidenceThatWasDeleted(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	s.serve()
	succeed(t, os.CopyFS(s.path("evidence"), os.DirFS(frozenEvidence)))
	for range 3 {
		s.call(0, "", "/http/whole")
	}
	verify := func(code int, says string, args ...string) {
		t.Helper()
		s.run(code, says, append([]string{"verify", "--key", s.path("bank/sign.pub.pem"), "--key", frozenEvidence + "/bank.pub.pem"}, args...)...)
	}
	folder, checkpoint := s.path("evidence"), s.path("checkpoint")
	files := testkit.Must(evidence.Files(folder))
	files = files[len(files)-3:]
	verify(0, "7 exchanges: 7 complete", folder, "--save-checkpoint", checkpoint)
	verify(0, "that were not checked", files[0], files[2])

	newest := testkit.Must(os.ReadFile(files[2]))
	succeed(t, os.Remove(files[2]))
	verify(1, "since the checkpoint", folder, "--checkpoint", checkpoint)
	succeed(t, errors.Join(os.WriteFile(files[2], newest, 0o600), os.Truncate(files[1], 0)))
	verify(1, filepath.Base(files[1])+" is missing or emptied", folder)
	verify(2, "not a checkpoint", folder, "--checkpoint", s.write("other", "{}"))
}

// The first release wrote these, and they are never made again.
func TestAnExchangeOfFormat1IsProvedAndExported(t *testing.T) {
	t.Parallel()
	const dir = "testdata/evidence-release"
	s := &setup{t: t, dir: t.TempDir()}
	claim := []string{"--key", dir + "/bank.pub.pem", dir, "--request-digest", "D5D2", "--payload", dir + "/answer.json", "--request"}
	s.run(1, "the request does not match", slices.Concat([]string{"verify"}, claim, []string{s.write("other", `{"account":"a-2"}`)})...)
	s.run(0, "complete", slices.Concat([]string{"evidence", "export", "-o", s.path("old.html")}, claim, []string{dir + "/request.json"})...)
	s.run(0, "that the partner's key", "verify", "--key", dir+"/bank.pub.pem", "--partner-key", dir+"/partner.pub.pem", s.path("old.html"))
}

// These are never made again either. They hold still the report, the boxes' keys, and the translations.
func TestExportedFilesOfFormat1StillVerify(t *testing.T) {
	t.Parallel()
	const dir = "testdata/exported-1/"
	for name, says := range map[string]string{"mcp.html": "translated to MCP 2025-11-25", "a2a.html": "translated to A2A 0.3"} {
		launch(t, "verify", "--key", dir+"bank.pub.pem", "--partner-key", dir+"partner.pub.pem", dir+name).expectExit(t, 0, says)
	}
}
