package pipeline_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A slowDisk is Pebble with a hook before its nonces count as synced.
type slowDisk struct {
	ledger.Store
	admission.EarlyNonces
	sync func() error
}

func withDisk(sync func() error) testbed.Options {
	return testbed.Options{Store: func(s ledger.Store) ledger.Store { return slowDisk{s, s.(admission.EarlyNonces), sync} }}
}

func (d slowDisk) SyncNonces() { _ = d.sync() }

func (d slowDisk) AwaitNonce(serial uint64) error {
	return errors.Join(d.sync(), d.EarlyNonces.AwaitNonce(serial))
}

func TestTheIntentIsWrittenWhileTheNonceIsSyncedAndTheCallWaitsForBoth(t *testing.T) {
	synced := make(chan struct{})
	g := start(t, echo, withDisk(func() error { <-synced; return nil }))
	request, conn := g.sign("POST", "/http/x", "body"), g.dial()
	testkit.Must(io.WriteString(conn, request.Wire()))
	testkit.Eventually(t, "the intent to be in the file", func() bool { return auditHas(g, request.Digest().String()) })

	g.expectRefusal(g.dial(), request.Wire(), http.StatusUnauthorized, envelope.Replayed)
	if time.Sleep(50 * time.Millisecond); g.Forwarded.Load() != 0 {
		t.Error("the call was forwarded before its nonce was durable")
	}
	close(synced)
	if _, body := g.verify(request, testkit.Must(http.ReadResponse(conn.Reader, nil))); body != "body" {
		t.Errorf("got %s", body)
	}
}

func TestNothingIsForwardedOrSealedForANonceThatIsNotDurable(t *testing.T) {
	var failing atomic.Bool
	g := start(t, echo, withDisk(func() error {
		if failing.Load() {
			return errors.New("the disk is gone")
		}
		return nil
	}))
	failing.Store(true)
	for _, request := range []*testbed.Request{
		g.sign("POST", "/http/x", "body"), g.sign("POST", "/http/x", "body", "Idempotency-Key", "k"), g.sign("GET", "/no/route", ""),
	} {
		g.expectRefusal(g.dial(), request.Wire(), http.StatusServiceUnavailable, envelope.Unavailable)
	}
}

func auditHas(g gateway, text string) bool {
	return slices.ContainsFunc(testkit.Must(filepath.Glob(filepath.Join(g.Config.Audit.Dir, "*", "*.jsonl"))), func(path string) bool {
		return strings.Contains(string(testkit.Must(os.ReadFile(path))), text)
	})
}
