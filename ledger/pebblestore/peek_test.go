package pebblestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func TestPeekNeitherLocksNorWrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	if _, err := Peek(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("without a store, got %v", err)
	}
	store := testkit.Must(Open(dir, Options{}))
	testkit.Must(store.Swap(t.Context(), "kept", nil, ledger.Record{Value: []byte("v"), Expires: time.Now().Add(time.Hour)}))
	testkit.Must(store.Swap(t.Context(), "expired", nil, ledger.Record{Value: []byte("v"), Expires: time.Now()}))
	_ = store.Close()
	before := fmt.Sprint(os.ReadDir(dir))

	snapshot := testkit.Must(Peek(dir))
	defer func() { _ = snapshot.Close() }()
	kept, expired := testkit.Must(snapshot.Record(t.Context(), "kept")), testkit.Must(snapshot.Record(t.Context(), "expired"))
	if after := fmt.Sprint(os.ReadDir(dir)); string(kept.Value) != "v" || expired.Value != nil || after != before {
		t.Errorf("got %q and %q, and the folder went from %s to %s", kept.Value, expired.Value, before, after)
	}
	_ = testkit.Must(Open(dir, Options{})).Close()
}
