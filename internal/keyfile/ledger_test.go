package keyfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

const ledgerKey = "a1b2c3d4e5f60718293a4b5c6d7e8f90"

func TestLedgerKeyAsPeopleSaveIt(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(ledgerKey+"\r\n", ""), "\x00") + "\x00" // as from PowerShell
	for _, text := range []string{ledgerKey, ledgerKey + "\n", "\ufeff" + ledgerKey + "\r\n\r\n", " " + strings.ToUpper(ledgerKey) + "\t", utf16} {
		if key, err := keyfile.Ledger(save(t, text)); err != nil || fmt.Sprintf("%x", key[:]) != ledgerKey {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestWrongLedgerKeyIsNotQuoted(t *testing.T) {
	for _, text := range []string{"", ledgerKey[:30], ledgerKey[:31], ledgerKey + "00", ledgerKey + "\n" + ledgerKey, "0x" + ledgerKey, ledgerKey[:31] + "Z"} {
		path := save(t, text)
		if _, err := keyfile.Ledger(path); err == nil || err.Error() != path+` must hold 32 hex digits and nothing else, as from "openssl rand -hex 16"` {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestGeneratedLedgerKeysArePrivateAndFresh(t *testing.T) {
	a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	if keyfile.GenerateLedger(a) != nil || keyfile.GenerateLedger(b) != nil || keyfile.GenerateLedger(a) == nil {
		t.Fatal("GenerateLedger failed, or overwrote a key")
	}
	if mode := testkit.Must(os.Stat(a)).Mode(); mode != 0o600 || *testkit.Must(keyfile.Ledger(a)) == *testkit.Must(keyfile.Ledger(b)) {
		t.Errorf("the mode is %s, or the keys are equal", mode)
	}
}
