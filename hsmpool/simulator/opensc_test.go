package simulator_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// An outside program shows that the library speaks PKCS#11, and not just our driver's idea of it.
func TestOpenSCCanListSignAndLockIt(t *testing.T) {
	tool, err := exec.LookPath("pkcs11-tool")
	testkit.Need(t, "OpenSC", err)
	key := testkit.Must(sm2.GenerateKey(rand.Reader))
	device := testkit.Simulate(t, simulator.Settings{Key: key})
	expect := func(want string, args ...string) {
		t.Helper()
		output, _ := exec.Command(tool, append(args, "--module", device.Library())...).CombinedOutput()
		if !strings.Contains(string(output), want) {
			t.Errorf("%v: no %q in\n%s", args, want, output)
		}
	}
	expect("Simulated HSM", "--show-info")
	expect("token label        : simulated", "--list-slots")
	expect("0x80008105, keySize={256,256}, sign", "--list-mechanisms")
	expect("Private Key Object", "--list-objects", "--pin", testkit.PIN)

	message, signature := filepath.Join(t.TempDir(), "message"), filepath.Join(t.TempDir(), "signature")
	if err := os.WriteFile(message, []byte("a message"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("Using signature algorithm", "--sign", "--id=01", "--mechanism=0x80008103", "--pin", testkit.PIN, "-i", message, "-o", signature)
	if !sm2.VerifyASN1WithSM2(&key.PublicKey, nil, []byte("a message"), testkit.Must(os.ReadFile(signature))) {
		t.Error("the signature does not verify")
	}

	for range 3 {
		expect("CKR_PIN_INCORRECT", "--list-objects", "--pin", "wrong")
	}
	expect("CKR_PIN_LOCKED", "--list-objects", "--pin", testkit.PIN)
	testkit.Eventually(t, "the sessions of ended processes are freed", func() bool { return device.Stats().Sessions == 0 })
}

func TestMissingCompilerIsNamed(t *testing.T) {
	t.Setenv("CC", "no-such-compiler")
	_, err := simulator.Start(t.TempDir(), simulator.Settings{Key: testkit.Must(sm2.GenerateKey(rand.Reader)), PIN: "1"})
	if err == nil || !strings.Contains(err.Error(), "needs a C compiler") {
		t.Errorf("got %v", err)
	}
}
