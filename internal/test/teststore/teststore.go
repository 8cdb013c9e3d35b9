// Package teststore gives tests a real store. It is apart from testkit, so that
// other tests need not link Pebble.
package teststore

import (
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// Open returns an empty Pebble store, which is open until the test ends.
func Open(t testing.TB) ledger.Store {
	s := testkit.Must(pebblestore.Open(t.TempDir(), pebblestore.Options{Window: 5 * time.Minute, FirstStart: true, Logger: new(testkit.Log).Logger()}))
	t.Cleanup(func() { _ = s.Close() })
	return s
}
