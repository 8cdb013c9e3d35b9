package keyfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const ledgerKey = "a1b2c3d4e5f60718293a4b5c6d7e8f90"

func TestLedgerKeyAsPeopleSaveIt(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(ledgerKey+"\r\n", ""), "\x00") + "\x00" // as from PowerShell
	for _, text := range []string{ledgerKey, ledgerKey + "\n", "\ufeff" + ledgerKey + "\r\n\r\n", " " + strings.ToUpper(ledgerKey) + "\t", utf16} {
		if key, err := keyfile.Secret[vault.Key](save(t, text)); err != nil || fmt.Sprintf("%x", key[:]) != ledgerKey {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestWrongLedgerKeyIsNotQuoted(t *testing.T) {
	for _, text := range []string{"", ledgerKey[:30], ledgerKey[:31], ledgerKey + "00", ledgerKey + "\n" + ledgerKey, "0x" + ledgerKey, ledgerKey[:31] + "Z"} {
		path := save(t, text)
		if _, err := keyfile.Secret[vault.Key](path); err == nil || err.Error() != path+` must hold 32 hex digits and nothing else, as from "openssl rand -hex 16"` {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestGeneratedLedgerKeysArePrivateAndFresh(t *testing.T) {
	a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	if keyfile.GenerateSecret[vault.Key](a) != nil || keyfile.GenerateSecret[vault.Key](b) != nil || keyfile.GenerateSecret[vault.Key](a) == nil {
		t.Fatal("GenerateSecret failed, or overwrote a key")
	}
	if mode := testkit.Must(os.Stat(a)).Mode(); mode != 0o600 || *testkit.Must(keyfile.Secret[vault.Key](a)) == *testkit.Must(keyfile.Secret[vault.Key](b)) {
		t.Errorf("the mode is %s, or the keys are equal", mode)
	}
}

func TestSecretsHaveTheSizeOfTheirType(t *testing.T) {
	path := filepath.Join(t.TempDir(), "context.key")
	if keyfile.GenerateSecret[[32]byte](path) != nil || *testkit.Must(keyfile.Secret[[32]byte](path)) == [32]byte{} {
		t.Error("no key was generated")
	}
	if _, err := keyfile.Secret[[32]byte](save(t, ledgerKey)); !strings.Contains(fmt.Sprint(err), "must hold 64 hex digits") {
		t.Errorf("got %v", err)
	}
}
