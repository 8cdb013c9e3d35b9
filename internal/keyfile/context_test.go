package keyfile_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

func TestContextKeyIsTwiceALedgerKey(t *testing.T) {
	key := testkit.Must(keyfile.Context(save(t, "\ufeff"+strings.ToUpper(ledgerKey)+"\r\n"+ledgerKey+"\r\n\r\n")))
	if got := fmt.Sprintf("%x", key[:]); got != ledgerKey+ledgerKey {
		t.Errorf("got %s", got)
	}
	if _, err := keyfile.Context(save(t, ledgerKey)); !strings.HasSuffix(fmt.Sprint(err), `64 hex digits and nothing else, as from "openssl rand -hex 32"`) {
		t.Errorf("got %v", err)
	}
	path := filepath.Join(t.TempDir(), "context.key")
	if keyfile.GenerateContext(path) != nil || *testkit.Must(keyfile.Context(path)) == [32]byte{} {
		t.Error("no key was generated")
	}
}
