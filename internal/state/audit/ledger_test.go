package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
)

// newBankWithLedger returns one whose logs note their heads, and a ledger that is closed last.
func newBankWithLedger(t *testing.T) (*bank, *Ledger) {
	store := testkit.Must(pebblestore.Open(t.TempDir(), pebblestore.Options{}))
	t.Cleanup(func() { _ = store.Close() })
	b := newBank(t)
	b.options.Ledger = &Ledger{store, vault.New(vault.Key{1})}
	return b, b.options.Ledger
}

func (b *bank) consultLedger() { b.source.Heads = testkit.Must(b.options.Ledger.Heads(b.t.Context())) }

func (b *bank) changes() (found []Change) {
	testkit.Must(b.source.Changes(func(r *RecordedChange) error {
		found = append(found, r.Change)
		return nil
	}))
	return found
}

func TestTheLedgerShowsWhatTheChainAloneCannot(t *testing.T) {
	for name, c := range map[string]struct {
		spoil       func(b *bank, segment string)
		says, alert string
	}{
		"cut at a seal": {func(b *bank, segment string) {
			lines := linesOf(segment)
			b.write(segment, lines[:1+slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"kind":"seal"`) })]...)
		}, "was cut", "is not continued"},
		"rewritten without its seals": {func(b *bank, segment string) {
			b.write(segment, rehashed(strings.SplitAfter(strings.NewReplacer("user-1", "user-9", `"kind":"seal"`, `"kind":"count"`).Replace(
				strings.TrimSpace(strings.Join(linesOf(segment), ""))), "\n"))...)
		}, "not the one that the ledger noted", "is not continued"},
		"emptied": {func(b *bank, segment string) { b.succeed(os.Remove(segment)) }, "is missing", "is not continued"},
		"removed": {func(b *bank, _ string) { b.succeed(os.RemoveAll(b.options.Dir)) }, "is missing", "has been removed"},
	} {
		t.Run(name, func(t *testing.T) {
			b, book := newBankWithLedger(t)
			b.run(1)
			chain := filepath.Base(b.run(2))
			if b.consultLedger(); b.intact().Chains[0].Noted != b.intact().Chains[0].Last {
				t.Fatalf("got %+v", b.intact().Chains[0])
			}
			c.spoil(b, b.segments()[0])
			b.rejected(c.says)

			l := b.open()
			b.log.Await(t, c.alert)
			b.succeed(l.Close())
			b.consultLedger()
			b.rejected(c.says) // starting has not covered it up

			b.succeed(book.Forget(t.Context(), chain, "looked into"))
			b.run(0)
			b.consultLedger()
			if got := b.changes(); b.intact() == nil || len(got) != 1 || got[0].Target != "chain:"+chain || got[0].By != Operator() {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAHeadThatLagsOrLiesElsewhereIsNoAlarm(t *testing.T) {
	b, book := newBankWithLedger(t)
	b.options.segmentSize = 1
	b.run(1)
	b.options.Ledger = nil // as under an earlier release
	b.run(3)
	b.options.Ledger = book
	b.run(1)
	own := b.options.Dir
	b.options.Dir = t.TempDir()
	b.run(1)
	b.options.Dir = own
	b.consultLedger()
	if report := b.intact(); len(report.Chains) != 1 || len(report.Elsewhere) != 1 || strings.Contains(b.log.String(), "ALERT") {
		t.Errorf("got %+v\n%s", report, &b.log)
	}
}

func TestPostedChangesAreRecordedOnceAmongGateways(t *testing.T) {
	b, book := newBankWithLedger(t)
	logs := []*Log{b.open(), b.open()}
	var operators sync.WaitGroup
	for i := range 20 {
		operators.Go(func() {
			if err := book.Do(t.Context(), Change{Action: Revoke, Target: fmt.Sprint("token:", i)}, func() error { return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	operators.Wait()
	if err := book.Do(t.Context(), Change{Action: Lift}, func() error { return io.ErrClosedPipe }); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	testkit.Eventually(t, "the inbox is empty", func() bool { return len(testkit.Must(book.Waiting(t.Context()))) == 0 })
	b.succeed(errors.Join(logs[0].Close(), logs[1].Close()))
	failed := slices.DeleteFunc(b.changes(), func(c Change) bool { return c.Error == "" })
	if entries := b.entries(KindChange); len(entries) != 22 || len(failed) != 1 {
		t.Errorf("%d entries, of which %d failed", len(entries), len(failed))
	}
}

// A shaky store fails the first reading of each record, and the first listing, as a cut connection does.
type shaky struct {
	ledger.Records
	asked sync.Map
}

func (s *shaky) Record(ctx context.Context, name string) (ledger.Record, error) {
	if _, again := s.asked.LoadOrStore(name, true); !again && strings.HasPrefix(name, HeadPrefix) {
		return ledger.Record{}, io.ErrUnexpectedEOF
	}
	return s.Records.Record(ctx, name)
}

func (s *shaky) RecordNames(ctx context.Context, prefix string) ([]string, error) {
	if _, again := s.asked.LoadOrStore("first list", true); !again {
		return nil, io.ErrUnexpectedEOF
	}
	s.asked.Store("second list", true)
	return s.Records.RecordNames(ctx, prefix)
}

func TestACutConnectionToTheLedgerIsNoDamage(t *testing.T) {
	b, book := newBankWithLedger(t)
	chain := b.run(1)
	store := &shaky{Records: book.Records}
	book.Records = store
	l := b.open()
	testkit.Eventually(t, "the heads are surveyed", func() bool { _, done := store.asked.Load("second list"); return done })
	if b.succeed(l.Close()); l.segments.dir != chain || strings.Contains(b.log.String(), "audit verify") {
		t.Errorf("it writes to %s after %s\n%s", l.segments.dir, chain, &b.log)
	}
}
