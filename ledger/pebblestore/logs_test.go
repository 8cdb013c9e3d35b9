package pebblestore

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// next acquires a log, and returns a change that adds n entries of a size.
func next(t *testing.T, s *store, name string, n, size int) *ledger.Change {
	c := &ledger.Change{Name: name, Writer: ledger.Epoch{1}}
	c.Log = testkit.Must(s.Acquire(t.Context(), name, c.Writer, time.Hour, time.Now().Add(time.Hour)))
	c.After = c.Log.Last
	for range n {
		c.Log.Last = envelope.Cursor{Epoch: c.Writer, Seq: c.Log.Last.Seq + 1}
		c.Entries = append(c.Entries, ledger.Entry{Cursor: c.Log.Last, Data: make([]byte, size)})
	}
	return c
}

func expectLength(t *testing.T, s *store, name string, want int) {
	t.Helper()
	if head, entries, err := s.Read(t.Context(), name, envelope.Cursor{}, ledger.MaxEntries); err != nil || len(entries) != want || head.Last.Seq != uint64(want) {
		t.Errorf("got %+v, %d entries and %v, want %d", head, len(entries), err, want)
	}
}

func TestReserveOfTheRealDiskIsKept(t *testing.T) {
	s := testkit.Must(Open(t.TempDir(), Options{Window: window, FirstStart: true, Reserve: 1 << 60})).(*store)
	expect(t, s, 1, time.Now(), ledger.ErrNoSpace)
	is(t, s.Close(), nil)
}

func TestOpeningNeedsRoomForTheWriteAheadLogs(t *testing.T) {
	dir := t.TempDir()
	is(t, testkit.Must(Open(dir, Options{FirstStart: true})).Close(), nil)
	sparse := filepath.Join(dir, "000001.log")
	is(t, os.WriteFile(sparse, nil, 0o600), nil)
	is(t, os.Truncate(sparse, int64(2*testkit.Must(freeSpace(dir)))), nil)
	_, err := Open(dir, Options{})
	is(t, err, ledger.ErrNoSpace)
}

func TestFullDiskDamagesNothingAndIsFreed(t *testing.T) {
	for name, c := range map[string]struct {
		entries int
		expires bool
	}{"deletion": {400, false}, "expiry of a long log": {400, true}, "expiry of a short log": {10, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir, record := t.TempDir(), ledger.Record{Value: []byte("v"), Expires: time.Now().Add(time.Hour)}
				s := open(t, dir, true)
				s.stop() // the test sweeps
				s.sweeper.Wait()
				s.space.free = func() (uint64, error) { // on a disk with room for 1 MiB of tables
					free := s.space.reserve + 1<<20
					for _, path := range testkit.Must(filepath.Glob(filepath.Join(dir, "*.sst"))) {
						if info, err := os.Stat(path); err == nil {
							free -= uint64(info.Size())
						}
					}
					return free, nil
				}
				is(t, s.Append(t.Context(), next(t, s, "kept", 2, 10)), nil)
				refused, large := next(t, s, "kept", 1, 10), next(t, s, "large", c.entries, 4<<20/c.entries)
				if c.expires {
					large.Log.Expires = time.Now().Add(-time.Second)
				}
				is(t, errors.Join(s.Append(t.Context(), large), s.db.Compact(t.Context(), []byte("a"), []byte("z"), false)), nil) // to the bottom, as old data is
				time.Sleep(spaceInterval)

				_, swapErr := s.Swap(t.Context(), "r", nil, record)
				_, acquireErr := s.Acquire(t.Context(), "new", ledger.Epoch{1}, time.Hour, record.Expires)
				for _, err := range []error{swapErr, acquireErr, s.Append(t.Context(), refused)} {
					is(t, err, ledger.ErrNoSpace)
				}
				expect(t, s, 1, time.Now(), ledger.ErrNoSpace)
				expectLength(t, s, "kept", 2)

				if c.expires {
					is(t, s.sweepExpired(t.Context()), nil)
				} else {
					is(t, s.DeleteLog(t.Context(), "large"), nil)
				}
				testkit.Eventually(t, "there is room again", func() bool { return s.Append(t.Context(), refused) == nil })
				expect(t, s, 1, time.Now(), nil)
				is(t, s.Close(), nil)
				expectLength(t, open(t, dir, false), "kept", 3)
			})
		})
	}
}

func TestSweepLeavesNothingOfWhatHasExpired(t *testing.T) {
	s := open(t, t.TempDir(), true)
	for name, n := range map[string]int{"short": shortLog, "long": shortLog + 1} {
		c := next(t, s, name, n, 1)
		c.Log.Expires = time.Now().Add(-time.Second)
		is(t, s.Append(t.Context(), c), nil)
		testkit.Must(s.Swap(t.Context(), name, nil, ledger.Record{Value: []byte("v"), Expires: c.Log.Expires}))
	}
	is(t, s.sweepExpired(t.Context()), nil)
	for _, table := range []string{headPrefix, entryPrefix, duePrefix, recordPrefix} {
		if left := testkit.Must(s.names(table, "")); left != nil {
			t.Errorf("%s still has %q", table, left)
		}
	}
	if is(t, s.Close(), nil); len(s.locks.locks) > 0 {
		t.Errorf("%d locks are left", len(s.locks.locks))
	}
}

func TestSweepGoesOnPastADamagedHead(t *testing.T) {
	s := open(t, t.TempDir(), true)
	c := next(t, s, "later", 1, 1)
	c.Log.Expires = time.Now().Add(-time.Second)
	is(t, errors.Join(s.Append(t.Context(), c), s.db.Set([]byte(headPrefix+"damaged"), nil, nil)), nil)
	is(t, s.sweepExpired(t.Context()), ledger.ErrDamaged)
	if left := testkit.Must(s.names(entryPrefix, "")); left != nil {
		t.Errorf("%q did not expire", left)
	}
}

func TestRestartEndsLeases(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, true)
	is(t, errors.Join(s.Append(t.Context(), next(t, s, "a", 2, 1)), s.Close()), nil)
	if head, err := open(t, dir, false).Acquire(t.Context(), "a", ledger.Epoch{2}, time.Hour, time.Now()); err != nil || head.Last.Seq != 2 {
		t.Errorf("got %+v and %v", head, err)
	}
}

func TestHoleInALogIsDamage(t *testing.T) {
	s := open(t, t.TempDir(), true)
	is(t, errors.Join(s.Append(t.Context(), next(t, s, "a", 3, 1)), s.db.Delete(appendEntryKey(nil, "a", 2), nil)), nil)
	_, _, err := s.Read(t.Context(), "a", envelope.Cursor{}, 10)
	is(t, err, ledger.ErrDamaged)
}

func TestNameCannotReachIntoAnotherLog(t *testing.T) {
	inside := string(appendEntryKey(nil, "a", 1)[len(entryPrefix):])
	if _, err := open(t, t.TempDir(), true).Acquire(t.Context(), inside, ledger.Epoch{1}, time.Hour, time.Now()); err == nil {
		t.Error("it was acquired")
	}
}
