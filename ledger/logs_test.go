package ledger_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var logRules = rules{
	"a log survives a reopening":                  logSurvives,
	"a change must follow the end":                changeFollowsTheEnd,
	"only the latest change may be repeated":      latestChangeRepeats,
	"a cursor that is not held is unknown":        cursorsAreChecked,
	"pages are bounded and join up":               pagesJoinUp,
	"a reader sees each change whole":             changesAreAtomic,
	"a log expires unless a change keeps it":      timed(logsExpire),
	"deletion fences the writer and leaves none":  deletionIsThorough,
	"odd names keep their logs apart":             oddLogNames,
	"a process hears of changes to what it reads": changesAreAnnounced,
}

var start envelope.Cursor

// A writer remembers what its log must hold.
type writer struct {
	t       *testing.T
	logs    ledger.Logs
	name    string
	epoch   ledger.Epoch
	head    ledger.Log
	entries []ledger.Entry
}

func tryAcquire(t *testing.T, logs ledger.Logs, name string, lease time.Duration) (w *writer, err error) {
	w = &writer{t: t, logs: logs, name: name}
	_, _ = rand.Read(w.epoch[:])
	w.head, err = logs.Acquire(t.Context(), name, w.epoch, lease, later(time.Hour))
	return w, err
}

func acquire(t *testing.T, logs ledger.Logs, name string) *writer {
	t.Helper()
	w, err := tryAcquire(t, logs, name, time.Hour)
	is(t, err, nil)
	return w
}

// succeed takes over from w.
func (w *writer) succeed(logs ledger.Logs) *writer {
	w.t.Helper()
	next := acquire(w.t, logs, w.name)
	if next.entries = slices.Clone(w.entries); next.head != w.head {
		w.t.Fatalf("got %+v, want %+v", next.head, w.head)
	}
	return next
}

// change makes the next one, of n entries.
func (w *writer) change(n int) *ledger.Change {
	c := &ledger.Change{Name: w.name, Writer: w.epoch, After: w.head.Last, Log: w.head}
	for range n {
		c.Log.Last = envelope.Cursor{Epoch: w.epoch, Seq: c.Log.Last.Seq + 1}
		c.Log.Bytes += 1 << 33
		c.Entries = append(c.Entries, ledger.Entry{Cursor: c.Log.Last, Data: fmt.Appendf(nil, "\x00\xff\r\n%s %d", w.name, c.Log.Last.Seq)})
	}
	return c
}

func (w *writer) apply(c *ledger.Change) *ledger.Change {
	w.t.Helper()
	is(w.t, w.logs.Append(w.t.Context(), c), nil)
	w.head, w.entries = c.Log, append(w.entries, c.Entries...)
	return c
}

func (w *writer) add(n int) *ledger.Change {
	w.t.Helper()
	return w.apply(w.change(n))
}

func (w *writer) release(n int, state ledger.State, pause time.Duration) *ledger.Change {
	w.t.Helper()
	c := w.change(n)
	c.Release, c.Log.State, c.Pause = true, state, pause
	return w.apply(c)
}

func (w *writer) expectFenced() {
	w.t.Helper()
	last := w.change(1)
	last.Release, last.Log.State = true, ledger.Lost
	for _, c := range []*ledger.Change{w.change(0), w.change(1), last} {
		is(w.t, w.logs.Append(w.t.Context(), c), ledger.ErrFenced)
	}
	is(w.t, w.logs.Renew(w.t.Context(), w.name, w.epoch, time.Hour), ledger.ErrFenced)
}

// check reads the whole log, and returns the sizes of its pages.
func (w *writer) check(limit int) (pages []int) {
	w.t.Helper()
	var all []ledger.Entry
	for after := start; ; after = all[len(all)-1].Cursor {
		head, page, err := w.logs.Read(w.t.Context(), w.name, after, limit)
		if err != nil || head != w.head {
			w.t.Fatalf("got %+v and %v, want %+v", head, err, w.head)
		}
		if len(page) == 0 {
			break
		}
		all, pages = append(all, page...), append(pages, len(page))
	}
	if !reflect.DeepEqual(all, w.entries) {
		w.t.Fatalf("%q: the %d entries read are not the %d written", w.name, len(all), len(w.entries))
	}
	return pages
}

func (w *writer) expectGone() {
	w.t.Helper()
	(&writer{t: w.t, logs: w.logs, name: w.name}).check(1)
	_, _, err := w.logs.Read(w.t.Context(), w.name, w.head.Last, 1)
	is(w.t, err, ledger.ErrUnknownCursor)
	w.expectFenced()
}

func logSurvives(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	waiting, cut := acquire(t, s, "waiting"), acquire(t, s, "cut")
	if cut.head.State != ledger.Recording || cut.head.Last != start {
		t.Fatalf("a new log is %+v", cut.head)
	}
	waiting.release(3, ledger.Waiting, 0)
	cut.add(2)
	is(t, s.Renew(t.Context(), cut.name, cut.epoch, 0), nil)
	is(t, s.Close(), nil)
	if s.Append(t.Context(), cut.change(1)) == nil {
		t.Fatal("a closed store took a change")
	}

	s = b.mustOpen(t, false)
	listed(t, "cut")(s.Orphans(t.Context()))
	for _, w := range []*writer{waiting.succeed(s), cut.succeed(s)} {
		w.add(1)
		w.check(10)
	}
}

func changeFollowsTheEnd(t *testing.T, b backend) {
	w := acquire(t, b.mustOpen(t, true), "a")
	w.add(3)
	for _, after := range []envelope.Cursor{start, {Epoch: w.epoch, Seq: 2}, {Epoch: w.epoch, Seq: 4}, {Seq: 3}} {
		mistaken := *w
		mistaken.head.Last = after
		is(t, w.logs.Append(t.Context(), mistaken.change(5)), ledger.ErrFenced)
	}
	w.check(10)
}

func latestChangeRepeats(t *testing.T, b backend) {
	w := acquire(t, b.mustOpen(t, true), "a")
	first := w.add(2)
	is(t, w.logs.Append(t.Context(), first), nil)
	second := w.add(1)
	is(t, w.logs.Append(t.Context(), first), ledger.ErrFenced)
	last := w.release(0, ledger.Finished, 0)
	is(t, w.logs.Append(t.Context(), last), nil)
	is(t, w.logs.Append(t.Context(), second), ledger.ErrFenced) // it would undo the state
	w.expectFenced()
	w.check(10)

	w = acquire(t, w.logs, "b")
	is(t, w.logs.Append(t.Context(), w.release(2, ledger.Waiting, 0)), nil)
	w.check(10)
}

func cursorsAreChecked(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	first := acquire(t, s, "a")
	first.release(2, ledger.Waiting, 0)
	w := first.succeed(s)
	w.add(2)
	for _, limit := range []int{0, 10} {
		for _, unknown := range []envelope.Cursor{
			{Epoch: w.epoch, Seq: 2}, {Epoch: first.epoch, Seq: 3}, {Epoch: first.epoch, Seq: 4}, {Seq: 1},
			{Epoch: w.epoch, Seq: 5}, {Epoch: w.epoch, Seq: 1<<53 - 1}, {Epoch: w.epoch, Seq: math.MaxUint64},
		} {
			_, _, err := s.Read(t.Context(), "a", unknown, limit)
			is(t, err, ledger.ErrUnknownCursor)
		}
		for i, held := range w.entries {
			if head, page, err := s.Read(t.Context(), "a", held.Cursor, limit); err != nil || head != w.head || len(page) != min(limit, 3-i) {
				t.Errorf("after %s: got %+v, %d entries and %v", held.Cursor, head, len(page), err)
			}
		}
	}
}

func pagesJoinUp(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	small, large := acquire(t, s, "small"), acquire(t, s, "large")
	small.add(ledger.MaxEntries)
	small.add(88)
	c := large.change(5)
	for i, size := range []int{600 << 10, 600 << 10, 2 << 20, 1, 1} {
		c.Entries[i].Data = bytes.Repeat([]byte{byte(i)}, size)
	}
	large.apply(c)
	if got := fmt.Sprint(small.check(250), small.check(1000), large.check(10)); got != "[250 250 100] [512 88] [2 1 2]" {
		t.Errorf("the pages are %s", got)
	}
}

func changesAreAtomic(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	w := acquire(t, s, "a")
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 3 {
		readers.Go(func() {
			for after := start; after.Seq < 60 && !t.Failed(); runtime.Gosched() {
				head, page, err := s.Read(t.Context(), "a", after, 100)
				if err != nil || head.Last.Seq%3 != 0 || after.Seq+uint64(len(page)) != head.Last.Seq {
					t.Errorf("after %d: got %+v, %d entries and %v", after.Seq, head, len(page), err)
				}
				after = head.Last
			}
		})
	}
	for range 20 {
		w.add(3)
	}
}

func logsExpire(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	kept, dropped := acquire(t, s, "kept"), acquire(t, s, "dropped")
	kept.head.Expires = later(time.Second)
	kept.add(1)
	dropped.head.Expires, kept.head.Expires = kept.head.Expires, later(time.Hour)
	kept.add(1)
	dropped.add(2)
	is(t, s.Renew(t.Context(), dropped.name, dropped.epoch, 0), nil)
	time.Sleep(time.Until(dropped.head.Expires) + 10*time.Millisecond)

	listed(t)(s.Orphans(t.Context()))
	dropped.expectGone()
	kept.check(10)
	acquire(t, s, "dropped").check(10)
}

func deletionIsThorough(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	neighbour := acquire(t, s, "a1")
	neighbour.add(2)
	for _, length := range []int{3, ledger.MaxEntries} {
		w := acquire(t, s, "a")
		w.add(length)
		is(t, s.Renew(t.Context(), w.name, w.epoch, 0), nil)
		for range 2 {
			is(t, s.DeleteLog(t.Context(), "a"), nil)
		}
		w.expectGone()
		listed(t)(s.Orphans(t.Context()))
		listed(t, "a1")(s.LogNames(t.Context()))
	}
	w := acquire(t, s, "a")
	w.add(1)
	w.check(10)
	neighbour.check(10)
}

func oddLogNames(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var writers []*writer
	for _, name := range oddNames {
		w := acquire(t, s, name)
		w.release(2, ledger.Recording, 0)
		writers = append(writers, w)
		testkit.Must(s.Swap(t.Context(), "{1}:log:"+name, nil, record("not a log")))
	}
	for _, w := range writers {
		w.check(10)
	}
	listed(t, oddNames...)(s.LogNames(t.Context()))
	listed(t, oddNames...)(orphans(t, s), nil)
}

func changesAreAnnounced(t *testing.T, b backend) {
	s, heard := b.mustOpen(t, true), new(testkit.Log)
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() { s.Watch(ctx, func(name string) { _, _ = fmt.Fprintf(heard, "<%s>", name) }) })
	if !b.shared {
		return // all that it owes is to end with ctx
	}
	other := b.mustOpen(t, false)
	first, changed, deleted := acquire(t, other, "first"), acquire(t, other, "changed"), acquire(t, other, "deleted")
	testkit.Eventually(t, "the subscription stands", func() bool {
		for _, w := range []*writer{first, changed, deleted} {
			_, _, err := s.Read(ctx, w.name, start, 0)
			is(t, err, nil)
		}
		return first.add(1) != nil && heard.String() != ""
	})
	changed.release(0, ledger.Finished, 0)
	is(t, other.DeleteLog(ctx, deleted.name), nil)
	heard.Await(t, "<changed>")
	heard.Await(t, "<deleted>")
}
