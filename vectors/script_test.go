package vectors

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

// aboutSeals matches the vectors whose verdict rests on a seal alone.
var aboutSeals = regexp.MustCompile(`^seal-|^record-(form|encodings)/a-(seal|seals|signature|path)-`)

// The script is given no key's period, so it accepts these.
var outOfPeriod = []string{"seal-key/a-key-that-was-valid-at-signed-at-but-has-expired", "seal-key/a-key-that-is-not-yet-valid"}

func TestTheSealScriptJudgesEverySealVector(t *testing.T) {
	t.Parallel()
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	must(os.ReadFile(script)) // so that a change to it is not hidden by a cached result
	ran := 0
	for _, v := range frozen() {
		if !aboutSeals.MatchString(v.Name) || v.Kind == "tree" { // which has no seal
			continue
		}
		ran++
		t.Run(v.Name, func(t *testing.T) {
			accepted, said := true, ""
			for _, s := range sealsOf(v) {
				accepted = accepted && slices.ContainsFunc(v.Input.BankKeys, func(key format.Key) (ok bool) {
					ok, said = runScript(t, key, s)
					return ok
				})
			}
			if want := v.Expect.Error == "" || slices.Contains(outOfPeriod, v.Name); accepted != want {
				t.Errorf("%s: accepted is %t: %s", v.Purpose, accepted, said)
			}
		})
	}
	if ran < 100 {
		t.Errorf("only %d vectors are about seals", ran)
	}
}

// A tree of one leaf has an empty path, and a lax decoder makes that of text that is not base64.
func TestTheSealScriptRefusesAPathThatOnlyDecodesToNothing(t *testing.T) {
	_, err := exec.LookPath("openssl")
	testkit.Need(t, "openssl", err)
	v := group("response-body/a-json-body", "response")[0]
	for _, path := range []string{"", "A", "AA", "=", "====", "A==="} {
		c := sealsOf(v)[0]
		c.seal = strings.Replace(c.seal, `"path":""`, `"path":"`+path+`"`, 1)
		if accepted, said := runScript(t, v.Input.BankKeys[0], c); accepted != (path == "") {
			t.Errorf("%s: %s", c.seal, said)
		}
	}
}

const script = "../docs/check-seal.sh"

type claim struct {
	chainHash [32]byte
	seal      string
}

// sealsOf pairs each seal of a vector with the chain hash that it must be over. It reads only well-formed frames.
func sealsOf(v format.Vector) (claims []claim) {
	hash := func(domain string, parts ...[]byte) [32]byte {
		return sm3.Sum(append([]byte(domain), slices.Concat(parts...)...))
	}
	if v.Kind == "response" {
		record := func(name string) []byte {
			return must(base64.StdEncoding.DecodeString(header(v.Input.Headers).Get(name)))
		}
		c0, body := hash("BANK-RESPONSE-v1\n", record("Bank-Head")), sm3.Sum(v.Input.Body)
		return []claim{{hash("BANK-BODY-v1\n", c0[:], body[:]), string(record("Bank-Seal"))}}
	}
	var chain [32]byte
	for frame := range bytes.SplitSeq(bytes.TrimSpace(v.Input.Body), []byte("\n\n")) {
		lines := bytes.Split(frame, []byte("\ndata: "))
		switch record := lines[1]; string(lines[0]) {
		case "event: bank.stream-started":
			chain = hash("BANK-SSE-STARTED-v1\n", record)
		case "event: bank.signed-event":
			payload := sm3.Sum(bytes.Join(lines[2:len(lines)-1], []byte("\n")))
			chain = hash("BANK-SSE-EVENT-v1\n", chain[:], payload[:], record)
		default:
			chain = hash("BANK-SSE-COMPLETED-v1\n", chain[:], record)
		}
		if seal := string(lines[len(lines)-1]); seal != "{}" {
			claims = append(claims, claim{chain, seal})
		}
	}
	return claims
}

func runScript(t *testing.T, key format.Key, c claim) (accepted bool, said string) {
	path, der := filepath.Join(t.TempDir(), "bank.pem"), must(smx509.MarshalPKIXPublicKey(must(publicKey(key.PublicKey)).Point()))
	if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	output, err := exec.CommandContext(t.Context(), script, path, fmt.Sprintf("%x", c.chainHash), c.seal).CombinedOutput()
	said = string(output)
	exit, exited := errors.AsType[*exec.ExitError](err)
	refused := exited && exit.ExitCode() == 1 && strings.Contains(said, "bad seal: ") && !strings.Contains(said, "Verified OK")
	if !refused && (err != nil || said != "Verified OK\n") {
		t.Fatalf("neither verdict: %v\n%s", err, said)
	}
	return !refused, said
}
