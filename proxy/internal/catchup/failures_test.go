package catchup

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func TestOnlyAPurgeThatFinishedFreesKeys(t *testing.T) {
	// Each run of the command is recorded as it begins, and again if it fails.
	for _, c := range []struct {
		errors []string
		freed  bool
	}{{[]string{""}, true}, {[]string{"", "full"}, false}, {[]string{"", "full", ""}, true}, {[]string{"", "", "full"}, true}} {
		s := newSite(t)
		s.run(func(l *audit.Log) {
			s.call(l, 1, audit.Outcome{Status: 200})
			for i, failure := range c.errors {
				at := time.Now().Add(time.Duration(i+1) * time.Second)
				s.succeed(l.Record(audit.Change{Action: audit.Purge, Target: "app:erp", ID: rand.Text(), At: at, Error: failure}))
			}
		})
		s.use(teststore.Open(t))
		s.run(nil)
		if key, _ := s.has(1); key == c.freed {
			t.Errorf("after %q: key %t", c.errors, key)
		}
	}
}

func TestLossBeforeTheFirstNoteIsNotHidden(t *testing.T) {
	s := newSite(t)
	s.run(func(l *audit.Log) { s.call(l, 1, audit.Outcome{Status: 200}) })
	s.succeed(s.Store.UseNonce(t.Context(), "erp", [16]byte{1}, time.Now().Unix()))

	// The store is full at the start, so no head can be noted. Its operator then empties it.
	store := &replaceable{Store: s.Store}
	store.now.Store(&failing{Store: s.Store})
	s.use(store)
	emptied := &failing{Store: teststore.Open(t)}
	emptied.left.Store(1000)
	s.run(func(*audit.Log) {
		testkit.Eventually(t, "the note fails", func() bool { return store.now.Load().left.Load() < 0 })
		store.now.Store(emptied)
	})

	s.use(emptied.Store)
	s.run(nil)
	if key, nonce := s.has(1); !key || !nonce {
		t.Errorf("key %t, nonce %t", key, nonce)
	}
}

// A replaceable store keeps its records in one that may change under a running gateway.
type replaceable struct {
	ledger.Store
	now atomic.Pointer[failing]
}

func (r *replaceable) Record(ctx context.Context, name string) (ledger.Record, error) {
	return r.now.Load().Record(ctx, name)
}

func (r *replaceable) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	return r.now.Load().Swap(ctx, name, old, next)
}
