package evidence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestStreamsOfTwoKeepersInterleaveAcrossFiles(t *testing.T) {
	first := open(t, Options{FileSize: 8 << 10})
	second := open(t, first.options)
	var streams sync.WaitGroup
	for i := range 6 {
		streams.Go(func() {
			l := startLive(slices.Repeat([]*Keeper{first, second}, 3)[i], sign("/s", nil))
			for n := range 20 {
				if err := l.send(fmt.Sprint("a", i, n), "b"); err != nil {
					t.Error(err)
				}
			}
			l.complete(t)
		})
	}
	streams.Wait()
	succeed(t, errors.Join(first.Close(), second.Close()))

	files := filesOf(first)
	results, _, err := check(Checker{}, files...)
	if err != nil || len(files) < 4 || len(results) != 6 || slices.ContainsFunc(results, func(r *Result) bool { return r.Err != nil || r.Events != 40 }) {
		t.Fatalf("%d results from %d files: %v", len(results), len(files), err)
	}
	results, _, _ = check(Checker{}, files[len(files)-1])
	if len(results) == 0 || !errors.Is(results[0].Err, errNoStart) {
		t.Errorf("the last file alone gave %v", results)
	}
	if _, err := first.Begin(sign("/late", nil), Origin{}); err == nil {
		t.Error("a closed keeper took a request")
	}
}

func TestFilesEndWithTheDayAndGoAfterSixMonths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, now := t.TempDir(), time.Now()
		plant := func(named, changed time.Duration) string {
			path := filepath.Join(dir, nameFor(now.Add(-named), [4]byte{}))
			succeed(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, now, now.Add(-changed))))
			return path
		}
		plant(200*day, 200*day)
		young, copied, touched, nearly := plant(184*day, 184*day), plant(10*day, 900*day), plant(300*day, day), plant(191*day-time.Hour, 191*day)
		notOurs := filepath.Join(dir, "notes.jsonl.zst")
		succeed(t, os.Rename(plant(999*day, 999*day), notOurs))

		k := open(t, Options{Dir: dir})
		expect := func(want ...string) {
			t.Helper()
			synctest.Wait()
			if got := testkit.Must(Files(dir)); !slices.Equal(got[:len(got)-1], want) {
				t.Fatalf("left %q", got)
			}
		}
		keepWhole(t, k, sign("/today", nil), "a")
		expect(touched, nearly, young, copied)
		time.Sleep(day + time.Minute)
		expect(touched, young, copied)
		keepWhole(t, k, sign("/tomorrow", nil), "b")

		files := filesOf(k)
		if results, _, err := check(Checker{}, files[3]); len(files) != 5 || len(results) != 1 || err != nil {
			t.Errorf("yesterday's is one of %d files, and has %d results: %v", len(files), len(results), err)
		}
		testkit.Must(os.Stat(notOurs))
	})
}

func TestAFailedWriteReleasesNothingAndSpoilsNothing(t *testing.T) {
	k := open(t, Options{KeepPayloads: true})
	failing, lucky := startLive(k, sign("/failing", nil)), startLive(k, sign("/lucky", nil))
	succeed(t, errors.Join(failing.send("a"), lucky.send("b")))
	succeed(t, k.turn.hold(func() error { return k.file.Close() }))
	if err := failing.send("lost"); !errors.Is(err, os.ErrClosed) {
		t.Fatalf("got %v", err)
	}
	succeed(t, lucky.send("c"))
	lucky.complete(t)

	results, content, _ := check(Checker{}, filesOf(k)...)
	if content != "data: a\n\ndata: b\n\ndata: c\n\n" || results[0].Err != nil || !errors.Is(results[1].Err, envelope.ErrTruncated) {
		t.Errorf("got %q, %v and %v", content, results[0].Err, results[1].Err)
	}
}

func TestAStuckDiskIsNotWaitedForForever(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := open(t, Options{})
		k.turn <- struct{}{}
		_, err := k.Begin(sign("/", nil), Origin{})
		if <-k.turn; err == nil || !strings.Contains(err.Error(), "has not answered") {
			t.Errorf("got %v", err)
		}
	})
}

// A heapWatcher notes the most memory that is live when it is written to.
type heapWatcher struct{ writes, most uint64 }

func (w *heapWatcher) Write(p []byte) (int, error) {
	if w.writes++; w.writes%50 == 0 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		w.most = max(w.most, stats.HeapAlloc)
	}
	return len(p), nil
}

func TestALongStreamIsNotHeldInMemory(t *testing.T) {
	const events, size = 200, 128 << 10
	k := open(t, Options{KeepPayloads: true})
	l, heap := startLive(k, sign("/long", nil)), new(heapWatcher)
	for range events {
		succeed(t, l.send(strings.Repeat("x", size)))
		_, _ = heap.Write(nil)
	}
	l.complete(t)
	succeed(t, k.Close())

	var got *Result
	c := Checker{Verifier: envelope.Verifier{Keys: trusted}, Content: heap, Report: func(r *Result) { got = r }}
	succeed(t, c.Read(strings.NewReader(string(filesOf(k)[0]))))
	if got.Err != nil || got.Events != events || heap.writes < 2*events || heap.most > events*size/2 {
		t.Errorf("%d events with %d bytes live: %v", got.Events, heap.most, got.Err)
	}
}

func TestAFolderThatNobodyChoseKeepsWhatOthersWrote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		for _, retention := range []time.Duration{0, 1825 * day} {
			k := open(t, Options{Dir: dir, Retention: retention})
			keepWhole(t, k, sign("/", nil), "a")
			succeed(t, k.Close())
			time.Sleep(time.Second)
		}
		unlinked := fmt.Appendf(nil, `{"evidence":1,"request":"%064d","end":"complete"}`+"\n", 0)
		succeed(t, os.WriteFile(filepath.Join(dir, nameFor(time.Now(), [4]byte{})), unlinked, 0o600))
		written := testkit.Must(Files(dir))
		for _, path := range written {
			succeed(t, os.Chtimes(path, time.Now(), time.Now()))
		}
		time.Sleep(200 * day)
		open(t, Options{Dir: dir, SpareOthers: true})
		synctest.Wait()
		if left := testkit.Must(Files(dir)); !slices.Equal(left[:len(left)-1], written[1:]) {
			t.Errorf("left %q of %q", left, written)
		}
	})
}

func TestADiskThatFillsIsAnnounced(t *testing.T) {
	if free, total, err := diskRoom(t.TempDir()); err != nil || total == 0 || free > total {
		t.Fatalf("%d of %d bytes are free: %v", free, total, err)
	}
	defer func() { roomOf = diskRoom }()
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		began := time.Now()
		roomOf = func(string) (uint64, uint64, error) {
			return uint64(12-time.Since(began)/time.Hour) << 30, 1 << 40, nil
		}
		k := testkit.Must(Open(Options{Dir: t.TempDir()}, log.Logger()))
		defer func() { _ = k.Close() }()
		for _, want := range []int{0, 0, 0, 1, 2} {
			time.Sleep(time.Hour - time.Second)
			if got := strings.Count(log.String(), "nearly full"); got != want {
				t.Errorf("after %s there were %d alerts, want %d", time.Since(began), got, want)
			}
		}
	})
}
