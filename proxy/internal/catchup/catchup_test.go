package catchup

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A site is an audit folder, which outlasts its stores.
type site struct {
	*Mender
	t       *testing.T
	dir     string
	batcher *hsmpool.Batcher
	log     *testkit.Log
}

func newSite(t *testing.T) *site {
	signer := testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))
	s := &site{t: t, dir: t.TempDir(), batcher: testkit.Must(hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: signer}))}
	t.Cleanup(s.batcher.Close)
	s.use(teststore.Open(t))
	return s
}

// use stands for a new process on this store.
func (s *site) use(store ledger.Store) {
	v := vault.New(vault.Key{1})
	s.log = new(testkit.Log)
	s.Mender = &Mender{
		Store: store, Vault: v, Keys: idempotency.New(store, v, idempotency.Options{Retention: time.Hour}),
		Log: s.log.Logger(), Window: 5 * time.Minute, SealInterval: time.Hour,
	}
}

func (s *site) open() (*audit.Log, error) {
	options := audit.Options{Dir: s.dir, SealInterval: time.Hour, Ledger: &audit.Ledger{Records: s.Store, Vault: s.Vault}, CatchUp: s.CatchUp}
	return audit.Open(options, s.batcher, s.Log)
}

func (s *site) run(work func(*audit.Log)) {
	l := testkit.Must(s.open())
	if work != nil {
		work(l)
	}
	s.succeed(l.Close())
}

func (s *site) succeed(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) says(text string) {
	s.t.Helper()
	if got := s.log.String(); !strings.Contains(got, text) || text == "" && got != "" {
		s.t.Errorf("the log is %q, want %q", got, text)
	}
}

// call records one that the store never hears of.
func (s *site) call(l *audit.Log, n byte, outcome audit.Outcome) {
	base := fmt.Appendf(nil, "BANK-REQUEST-v1\napp-id:erp\ntimestamp:%d\nnonce:%x\n", time.Now().Unix(), [16]byte{n})
	c := audit.Call{App: "erp", Request: envelope.Digest(sm3.Sum(base)).String()}
	c.Signed = audit.Keep(s.Vault, c.Request, base, envelope.Signature{})
	c.KeepKey(s.Vault, fmt.Sprint("key erp ", n))
	l.Conclude(testkit.Must(l.Intend(c)), "", outcome)
}

func (s *site) has(n byte) (key, nonce bool) {
	return testkit.Must(s.Store.Record(s.t.Context(), fmt.Sprint("key erp ", n))).Value != nil,
		errors.Is(s.Store.UseNonce(s.t.Context(), "erp", [16]byte{n}, -1), ledger.ErrReplayed)
}

// cutStop makes a crash of a stop.
func (s *site) cutStop() {
	for _, path := range testkit.Must(filepath.Glob(filepath.Join(s.dir, "*", "*.jsonl"))) {
		text := testkit.Must(os.ReadFile(path))
		if stop := bytes.LastIndex(text, []byte(`"kind":"stop"`)); stop >= 0 {
			s.succeed(os.WriteFile(path, text[:bytes.LastIndexByte(text[:stop], '\n')+1], 0o600))
		}
	}
}

// backUp returns what makes a new store with the records that this one has.
func (s *site) backUp() (restore func() ledger.Store) {
	ctx, records := s.t.Context(), map[string]ledger.Record{}
	for _, name := range testkit.Must(s.Store.RecordNames(ctx, "")) {
		records[name] = testkit.Must(s.Store.Record(ctx, name))
	}
	return func() ledger.Store {
		store := teststore.Open(s.t)
		for name, record := range records {
			testkit.Must(store.Swap(ctx, name, nil, record))
		}
		return store
	}
}

// A failing store has only so many writes left.
type failing struct {
	ledger.Store
	left atomic.Int64
}

func (f *failing) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if f.left.Add(-1) < 0 {
		return nil, ledger.ErrNoSpace
	}
	return f.Store.Swap(ctx, name, old, next)
}

func (f *failing) UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error {
	if timestamp > 0 && f.left.Add(-1) < 0 {
		return ledger.ErrNoSpace
	}
	return f.Store.UseNonce(ctx, app, nonce, timestamp)
}

func TestInterruptedAtAnyWriteItFinishesAtTheNextStart(t *testing.T) {
	// The head's flag, three keys and four nonces.
	for writes := range int64(8) {
		s := newSite(t)
		s.run(nil)
		restore := s.backUp()
		s.run(func(l *audit.Log) {
			for n, outcome := range []audit.Outcome{{Status: 429}, {Status: 200}, {Status: 502, Code: "upstream_error"}, {Status: 200}} {
				s.call(l, byte(n), outcome)
			}
		})
		s.cutStop()
		store := &failing{Store: restore()}
		store.left.Store(writes)
		s.use(store)
		if _, err := s.open(); !errors.Is(err, ledger.ErrNoSpace) {
			t.Fatalf("with %d writes: got %v", writes, err)
		}
		s.use(store.Store)
		s.run(nil)
		s.says("ALERT")
		for n := range byte(4) {
			if key, nonce := s.has(n); key != (n > 0) || !nonce {
				t.Errorf("after %d writes, call %d: key %t, nonce %t", writes, n, key, nonce)
			}
		}
	}
}

func TestCrashLeavesAWithdrawnKeyFree(t *testing.T) {
	s := newSite(t)
	s.run(nil)
	restore := s.backUp()
	s.run(func(l *audit.Log) { s.call(l, 1, audit.Outcome{Status: 502, Code: "upstream_error"}) })
	s.cutStop()
	s.use(restore())
	s.succeed(s.Store.UseNonce(t.Context(), "erp", [16]byte{1}, time.Now().Unix()))
	s.run(nil)
	if key, _ := s.has(1); key {
		t.Error("the key was marked")
	}
	s.says("")
}

// A flaky store fails every read until some have been tried.
type flaky struct {
	ledger.Store
	reads atomic.Int64
}

func (f *flaky) Record(ctx context.Context, name string) (ledger.Record, error) {
	if f.reads.Add(1) <= 3 {
		return ledger.Record{}, errors.New("connection reset")
	}
	return f.Store.Record(ctx, name)
}

func TestStartWaitsOutAnOutageAndTakesItForNoLoss(t *testing.T) {
	s := newSite(t)
	s.run(func(l *audit.Log) { s.call(l, 1, audit.Outcome{Status: 502, Code: "upstream_error"}) })
	s.use(&flaky{Store: s.Store})
	s.run(nil)
	if key, _ := s.has(1); key {
		t.Error("the key was marked")
	}
}

func TestIdleChainIsReadOnce(t *testing.T) {
	s := newSite(t)
	s.run(func(first *audit.Log) {
		s.call(first, 1, audit.Outcome{Status: 200})
		s.run(func(second *audit.Log) { s.call(second, 2, audit.Outcome{Status: 200}) })
	})
	s.says("") // nor did the second meddle with the first's calls
	s.use(teststore.Open(t))
	s.run(nil)
	s.says("nonces=2 keys=2")
	for _, name := range []string{"key erp 1", "key erp 2"} {
		testkit.Must(s.Store.Swap(t.Context(), name, testkit.Must(s.Store.Record(t.Context(), name)).Value, ledger.Record{}))
	}
	s.use(s.Store)
	s.run(nil)
	s.says("")
}

func TestLogOnlyEverAddsToTheRevocations(t *testing.T) {
	s, at := newSite(t), time.Now().UTC()
	change := func(action audit.Action, id string, lasts time.Duration, failure string) audit.Change {
		at = at.Add(time.Second)
		c := audit.Change{Action: action, Target: "tool:" + id, ID: rand.Text(), At: at, Error: failure}
		if lasts != 0 {
			c.Until = at.Add(lasts)
		}
		return c
	}
	s.run(func(l *audit.Log) {
		s.succeed(l.Record(
			change(audit.Lift, "lifted", 0, ""), change(audit.Revoke, "shortened", time.Minute, ""), change(audit.Revoke, "extended", 0, ""),
			change(audit.Revoke, "failed", 0, ""), change(audit.Revoke, "failed", 0, "full"), change(audit.Revoke, "ended", -time.Hour, ""),
			change(audit.Revoke, "kept", 0, ""), change(audit.Lift, "kept", 0, ""), change(audit.Lift, "kept", 0, "down"),
		))
	})
	own := s.Vault
	s.Vault, s.Store = vault.New(vault.Key{2}), teststore.Open(t) // someone who has the folder, and no ledger key
	s.run(func(l *audit.Log) {
		s.succeed(l.Record(change(audit.Lift, "kept", 0, ""), change(audit.Revoke, "forged", 0, "")))
	})

	s.use(teststore.Open(t))
	table := revocation.NewTable(s.Store, own)
	for id, until := range map[string]time.Time{"lifted": {}, "shortened": {}, "extended": at.Add(time.Hour)} {
		s.succeed(table.Merge(t.Context(), []revocation.Entry{{Target: revocation.Target{Kind: "tool", ID: id}, At: at.Add(-time.Hour), Until: until}}))
	}
	s.run(nil)
	var got []string
	for _, e := range testkit.Must(table.Read(t.Context())).InForce() {
		got = append(got, fmt.Sprint(e.ID, " ", e.Until.IsZero()))
	}
	if want := "[lifted true shortened true extended true kept true]"; fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
	s.says(`\"lifted\"]" unreadable_calls=0 unreadable_changes=2`)
}

func TestRequestWithoutABaseIsKnownByItsDigest(t *testing.T) {
	s, old := newSite(t), envelope.Digest{7}
	s.succeed(os.CopyFS(s.dir, os.DirFS("../../../internal/state/audit/testdata/format-1/log")))
	l := testkit.Must(audit.Open(audit.Options{Dir: s.dir, SealInterval: time.Hour}, s.batcher, s.Log))
	testkit.Must(l.Intend(audit.Call{App: "erp", Request: old.String()}))
	s.succeed(l.Close())
	for range 2 {
		s.use(s.Store)
		if s.run(nil); !s.Seen(old) || s.Seen(envelope.Digest{8}) {
			t.Error("the request is not told from others")
		}
		s.says("") // an upgrade looks the same
	}
}
