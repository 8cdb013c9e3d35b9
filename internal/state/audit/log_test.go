package audit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

type hookedFile struct {
	file
	// write says how many of the bytes land, and what is reported.
	write func(size int) (int, error)
	sync  func() error
}

func (f hookedFile) WriteAt(p []byte, offset int64) (int, error) {
	n, reported := len(p), error(nil)
	if f.write != nil {
		n, reported = f.write(n)
	}
	n, err := f.file.WriteAt(p[:n], offset)
	return n, errors.Join(err, reported)
}

func (f hookedFile) Sync() error { return errors.Join(f.file.Sync(), f.sync()) }

func TestIntentsWaitForASyncAndShareIt(t *testing.T) {
	b := newBank(t)
	var syncs, returned atomic.Int64
	var disk sync.Mutex
	b.options.wrap = func(f file) file {
		return hookedFile{file: f, sync: func() error {
			disk.Lock()
			defer disk.Unlock()
			syncs.Add(1)
			return nil
		}}
	}
	l := b.open()
	disk.Lock()
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() { testkit.Must(l.Intend(Call{})); returned.Add(1) })
	}
	testkit.Eventually(t, "all are queued", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.head.seq == 101
	})
	early := returned.Load()
	disk.Unlock()
	if callers.Wait(); early > 0 || syncs.Load() > 3 {
		t.Errorf("%d returned before a sync, and there were %d syncs", early, syncs.Load())
	}
	b.succeed(l.Close())
}

// Writes and syncs fail after doing none, some or all of their work, also around new segments.
func TestNoFailedWriteBreaksTheChainOrLosesAnIntent(t *testing.T) {
	today(t, func(t *testing.T) {
		for seed := range uint64(4) {
			b, random := newBank(t), rand.New(rand.NewPCG(seed, 0))
			var flaky atomic.Bool
			var failures atomic.Int64
			fail := func() error {
				if flaky.Load() && random.IntN(4) == 0 {
					failures.Add(1)
					return errors.New("the disk is playing up")
				}
				return nil
			}
			b.options.segmentSize, b.options.SealInterval = 2000, 5*time.Millisecond
			b.options.wrap = func(f file) file {
				return hookedFile{f, func(size int) (int, error) {
					if err := fail(); err != nil {
						return []int{0, random.IntN(size), size}[random.IntN(3)], err
					}
					return size, nil
				}, fail}
			}
			l := b.open()
			flaky.Store(true)
			var served, queued sync.Map
			var callers sync.WaitGroup
			for caller := range 4 {
				callers.Go(func() {
					for i := 0; i < 10 || failures.Load() < 8; {
						request := fmt.Sprint(caller, "-", rand.Int64())
						intent, err := l.Intend(Call{Request: request})
						if intent != 0 {
							queued.Store(request, nil)
							l.Conclude(intent, "", Outcome{Status: 200})
						}
						if err == nil {
							served.Store(request, nil)
							i++
						}
						time.Sleep(time.Millisecond)
					}
				})
			}
			callers.Wait()
			flaky.Store(false)
			b.succeed(l.Close())

			intents := b.entries(KindIntent)
			for _, e := range intents {
				served.Delete(e.Request)
				if _, once := queued.LoadAndDelete(e.Request); !once {
					t.Errorf("seed %d: %s is there twice", seed, e.Request)
				}
			}
			for request := range served.Range {
				t.Errorf("seed %d: %s was served, and is not there", seed, request)
			}
			if c := b.intact().Chains[0]; c.Unsealed > 0 || len(b.entries(KindOutcome)) != len(intents) || len(b.segments()) < 2 {
				t.Errorf("seed %d: %+v", seed, c)
			}
		}
	})
}

func TestTornTailIsDroppedAndDeclared(t *testing.T) {
	for _, torn := range []string{`{"ha`, `{"hash":"` + strings.Repeat("0", 900), strings.Repeat("\x00", 4096)} {
		b := newBank(t)
		l := b.open()
		testkit.Must(l.Intend(Call{App: "app"}))
		crash(l)
		b.write(b.segments()[0], append(linesOf(b.segments()[0]), torn)...)
		if c := b.intact().Chains[0]; c.Torn != len(torn) || c.Unsealed != 2 {
			t.Errorf("before the restart: %+v", c)
		}
		b.run(0)
		report := b.intact()
		notes := strings.Join(report.Chains[0].Notes, "\n")
		for _, want := range []string{"not stopped cleanly", "2 entries lay unsealed", fmt.Sprint(len(torn), " bytes of an unfinished line")} {
			if c := report.Chains[0]; !strings.Contains(notes, want) || c.Torn != 0 || c.Unsealed != 0 || len(report.Chains) != 1 {
				t.Errorf("want %q in %+v", want, c)
			}
		}
	}
}

func TestDamagedChainIsLeftAsEvidence(t *testing.T) {
	b := newBank(t)
	b.run(2)
	path := b.segments()[0]
	lines := linesOf(path)
	lines[2] = strings.Replace(lines[2], "user-0", "user-9", 1)
	b.write(path, lines...)
	b.run(1)
	b.log.Await(t, "ALERT: an audit chain is damaged")
	b.rejected("entry 2 was altered")
	if !slices.Equal(linesOf(path), lines) || !slices.ContainsFunc(b.entries(KindStart), func(e Entry) bool { return len(e.Damaged) == 1 }) {
		t.Errorf("it was changed, or not declared in %+v", b.entries(KindStart))
	}
}

func TestGatewaysShareAFolderAndContinueItsChains(t *testing.T) {
	b := newBank(t)
	for range 2 {
		logs := make([]*Log, 3)
		var starting sync.WaitGroup
		for i := range logs {
			starting.Go(func() { logs[i] = b.open() })
		}
		starting.Wait()
		for _, l := range logs {
			serve(l, Call{})
			b.succeed(l.Close())
		}
	}
	chains := b.intact().Chains
	if len(chains) != 3 || slices.ContainsFunc(chains, func(c *Chain) bool { return c.Last != 10 || c.Notes != nil }) {
		t.Errorf("got %d chains, the first %+v", len(chains), chains[0])
	}
}

func TestItGoesOnWithoutTheSignerAndIsSealedAfterwards(t *testing.T) {
	today(t, func(t *testing.T) {
		b := newBank(t)
		b.down.Store(true)
		b.options.SealInterval = 5 * time.Millisecond
		l := b.open()
		serve(l, Call{})
		b.log.Await(t, "goes on unsealed")
		serve(l, Call{})
		b.succeed(l.flush())
		now := time.Now()
		if c := b.intact().Chains[0]; c.Sealed != 0 || c.Unsealed != 5 || c.Overdue(now, time.Minute) || !c.Overdue(now.Add(time.Hour), time.Minute) {
			t.Errorf("got %+v", c)
		}
		b.down.Store(false)
		testkit.Eventually(t, "all is sealed", func() bool { return b.intact().Chains[0].Unsealed == 0 })
		time.Sleep(10 * b.options.SealInterval)
		if seals := len(b.entries(KindSeal)); seals != 1 {
			t.Errorf("an idle log has %d seals", seals)
		}
		b.succeed(l.Close())
	})
}

func TestOpenSegmentThatIsRemovedOrEmptiedIsNoticed(t *testing.T) {
	for _, spoil := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
		b := newBank(t)
		l := b.open()
		b.succeed(spoil(b.segments()[0]))
		serve(l, Call{})
		b.succeed(l.Close())
		b.log.Await(t, "changed or removed")
		if b.rejected("entries 1 to 1 of chain"); len(b.entries(KindIntent)) != 1 {
			t.Error("the call was not kept")
		}
	}
}

func TestRetentionDeletesOnlyUnderASeal(t *testing.T) {
	today(t, func(t *testing.T) {
		b := newBank(t)
		b.options.segmentSize = 500
		b.run(10)
		b.source.Checkpoints = []string{b.saved(b.source.Checkpoint)}
		b.options.SealInterval, b.options.Retention = 5*time.Millisecond, time.Hour
		first := b.segments()[0]
		l := b.open()
		testkit.Eventually(t, "a seal", func() bool { return len(b.entries(KindSeal)) == 2 })
		b.succeed(l.Close())

		b.down.Store(true)
		b.options.Retention = time.Millisecond
		l = b.open()
		b.log.Await(t, "goes on unsealed")
		if time.Sleep(10 * b.options.SealInterval); b.segments()[0] != first || len(b.entries(KindExpiry)) != 1 {
			t.Fatalf("%s is the first segment, after %+v", b.segments()[0], b.entries(KindExpiry))
		}
		b.down.Store(false)
		testkit.Eventually(t, "it is deleted", func() bool { return b.segments()[0] != first })
		l.stopUpkeep()
		for range 5 {
			serve(l, Call{})
		}
		b.succeed(l.Close())
		if c := b.intact().Chains[0]; c.First < 20 || !strings.Contains(fmt.Sprint(c.Notes), "proves nothing") {
			t.Errorf("got %+v", c)
		}

		exported := b.source
		exported.Paths = []string{b.saved(b.source.Export)}
		b.succeed(testkit.Must(exported.Verify(nil)).Err())
		b.succeed(os.Remove(b.segments()[0]))
		b.rejected("no sealed expiry accounts for them")
	})
}

func TestFloodOfRefusalsIsCounted(t *testing.T) {
	b := newBank(t)
	l := b.open()
	for range maxRefusals + 7 {
		l.RefuseUnmetered(Call{App: "noisy"}, Outcome{Code: "over_limit"})
	}
	l.RefuseUnmetered(Call{App: "quiet"}, Outcome{Code: "over_limit"})
	b.succeed(l.Close())
	if listed, counts := len(b.entries(KindRefusal)), b.entries(KindCount)[0].Counts; listed != maxRefusals+1 || fmt.Sprint(counts) != "map[noisy/over_limit:7]" {
		t.Errorf("%d are listed, and %v counted", listed, counts)
	}
}

func TestOpenNamesAFolderThatCannotBeWritten(t *testing.T) {
	b := newBank(t)
	b.write(b.options.Dir, "a file")
	if _, err := Open(b.options, b.batcher, b.log.Logger()); err == nil || !strings.Contains(err.Error(), b.options.Dir+" cannot be written") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkCall is an intent and an outcome, with many callers sharing each sync.
func BenchmarkCall(b *testing.B) {
	bank, digest := newBank(b), strings.Repeat("a", 64)
	bank.options.SealInterval = time.Second
	l := bank.open()
	c := Call{
		Request: digest, App: "demo-partner", Key: digest[:32], Subject: "user-1", Channel: "mobile", Address: "127.0.0.1",
		Route: "/mcp", Operation: "tools/call", Resources: []string{"account:6222"}, Level: "A2", Impact: "L1",
		Tool: "loan_limit", Definition: digest, Catalogue: digest[:16], Policy: digest[:16], Decision: Allow,
	}
	b.ReportAllocs()
	b.SetParallelism(64)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			l.Conclude(testkit.Must(l.Intend(c)), "", Outcome{Status: 200, ChainHash: digest})
		}
	})
	bank.succeed(l.Close())
}
