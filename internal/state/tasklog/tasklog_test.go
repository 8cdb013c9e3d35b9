package tasklog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var task = tasklog.Task{Route: "/a2a/", ID: "task 1"}

func newBook(t *testing.T) *tasklog.Book {
	return &tasklog.Book{Logs: teststore.Open(t), Vault: vault.New(vault.Key{1}), Retention: time.Hour, MaxEvents: 10_000, MaxBytes: 1 << 30, Lease: time.Hour}
}

func event(data string) *tasklog.Event { return &tasklog.Event{Event: sse.Event{Data: []byte(data)}} }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// write commits n events, whose data are their sequence numbers.
func write(t *testing.T, w *tasklog.Writer, n int) {
	t.Helper()
	for i, first := 0, int(w.Log.Last.Seq)+1; i < n; i++ {
		is(t, w.Add(event(fmt.Sprint(first+i))), nil)
	}
	is(t, w.Commit(t.Context()), nil)
}

func TestEventsComeBackAsTheyWereAdded(t *testing.T) {
	b := newBook(t)
	var want []tasklog.Event
	for _, e := range []tasklog.Event{
		{Event: sse.Event{Type: []byte{}, Data: []byte{}}},
		{Event: sse.Event{Type: bytes.Repeat([]byte("t"), tasklog.MaxType), Data: []byte("余额\n100")}, Resync: true},
		{Event: sse.Event{Type: []byte("error"), Data: bytes.Repeat([]byte("long "), 10_000)}},
	} {
		w := testkit.Must(b.Acquire(t.Context(), task))
		is(t, w.Add(&e), nil)
		if head := testkit.Must(b.Head(t.Context(), task, envelope.Cursor{})); head.Last.Seq != uint64(len(want)) {
			t.Fatal("an event showed before its commit")
		}
		is(t, w.Release(t.Context(), ledger.Waiting, 0), nil)
		want = append(want, e)
	}
	head, got, err := b.Read(t.Context(), task, envelope.Cursor{})
	if err != nil || !reflect.DeepEqual(got, want) || head.State != ledger.Waiting || head.Last.Seq != 3 || got[0].Cursor.Epoch == got[1].Cursor.Epoch {
		t.Errorf("got %+v, %d events and %v", head, len(got), err)
	}
	if left := time.Until(head.Expires); left < b.Retention-time.Minute || left > b.Retention+time.Minute || tasklog.Named(task.Name()) != task {
		t.Errorf("%+v is kept for %s", tasklog.Named(task.Name()), left)
	}
}

func TestEntryOpensOnlyInItsOwnPlace(t *testing.T) {
	b := newBook(t)
	write(t, testkit.Must(b.Acquire(t.Context(), task)), 2)
	_, entries, err := b.Logs.Read(t.Context(), task.Name(), envelope.Cursor{}, 2)
	is(t, err, nil)
	_, err = b.Open("/a2a/ another", entries[0])
	is(t, err, vault.ErrDamaged)
	for _, elsewhere := range []envelope.Cursor{entries[1].Cursor, {Seq: 1}} {
		_, err = b.Open(task.Name(), ledger.Entry{Cursor: elsewhere, Data: entries[0].Data})
		is(t, err, vault.ErrDamaged)
	}
}

func TestQuotasCountEveryWriterAndWhatWaits(t *testing.T) {
	b := newBook(t)
	b.MaxEvents, b.MaxBytes = 3, 10
	w := testkit.Must(b.Acquire(t.Context(), task))
	is(t, w.Add(event("1234")), nil)
	is(t, w.Release(t.Context(), ledger.Waiting, 0), nil)

	w = testkit.Must(b.Acquire(t.Context(), task))
	is(t, w.Add(event("1234")), nil)
	is(t, w.Add(event("123")), tasklog.ErrQuota)
	is(t, w.Add(event("12")), nil)
	is(t, w.Add(event("")), tasklog.ErrQuota)
	is(t, w.Release(t.Context(), ledger.Full, 0), nil)
	if head, events, err := b.Read(t.Context(), task, envelope.Cursor{}); err != nil || head.State != ledger.Full || head.Bytes != 10 || len(events) != 3 {
		t.Errorf("got %+v, %d events and %v", head, len(events), err)
	}
}

func TestWhatCannotBeStoredIsRefused(t *testing.T) {
	w := testkit.Must(newBook(t).Acquire(t.Context(), task))
	if w.Add(&tasklog.Event{Event: sse.Event{Type: make([]byte, tasklog.MaxType+1)}}) == nil {
		t.Error("a type was cut short")
	}
	for range ledger.MaxEntries {
		is(t, w.Add(event("")), nil)
	}
	if w.Add(event("")) == nil {
		t.Error("a change grew past MaxEntries")
	}
}

func TestOneWriterAtATime(t *testing.T) {
	b := newBook(t)
	first := testkit.Must(b.Acquire(t.Context(), task))
	is(t, first.Renew(t.Context()), nil)
	_, err := b.Acquire(t.Context(), task)
	is(t, err, ledger.ErrHeld)
	first.Abandon(t.Context())
	write(t, testkit.Must(b.Acquire(t.Context(), task)), 1)
	is(t, first.Add(event("late")), nil)
	is(t, first.Commit(t.Context()), ledger.ErrFenced)
	is(t, first.Renew(t.Context()), ledger.ErrFenced)
}

// lostAnswers applies every change, and reports every other one as failed.
type lostAnswers struct {
	ledger.Logs
	calls int
}

func (l *lostAnswers) Append(ctx context.Context, c *ledger.Change) error {
	err := l.Logs.Append(ctx, c)
	if l.calls++; l.calls%2 == 1 {
		return errors.New("the answer was lost")
	}
	return err
}

func TestCommitOutlastsALostAnswer(t *testing.T) {
	b := newBook(t)
	b.Logs = &lostAnswers{Logs: b.Logs}
	w := testkit.Must(b.Acquire(t.Context(), task))
	write(t, w, 2)
	is(t, w.Add(event("3")), nil)
	is(t, w.Release(t.Context(), ledger.Finished, 0), nil)
	if visited, err := walk(t, b, func() {}); err != nil || visited != 3 {
		t.Errorf("got %d events and %v", visited, err)
	}
}

// walk checks the events' order, and calls meanwhile at the first.
func walk(t *testing.T, b *tasklog.Book, meanwhile func()) (visited int, err error) {
	_, err = b.Walk(t.Context(), task, func(e *tasklog.Event) error {
		if visited++; visited == 1 {
			meanwhile()
		}
		if string(e.Data) != fmt.Sprint(visited) {
			return fmt.Errorf("event %d is %q", visited, e.Data)
		}
		return nil
	})
	return visited, err
}

func TestWalkEndsAtTheHeadThatItFound(t *testing.T) {
	b := newBook(t)
	if visited, err := walk(t, b, func() {}); err != nil || visited != 0 {
		t.Errorf("a missing task: got %d events and %v", visited, err)
	}
	w := testkit.Must(b.Acquire(t.Context(), task))
	for range 3 {
		write(t, w, 400)
	}
	if visited, err := walk(t, b, func() { write(t, w, 5) }); err != nil || visited != 1200 {
		t.Errorf("got %d events and %v", visited, err)
	}
	_, err := b.Walk(t.Context(), task, func(*tasklog.Event) error { return errors.ErrUnsupported })
	is(t, err, errors.ErrUnsupported)
}

func TestWalkNoticesARollback(t *testing.T) {
	for _, rewritten := range []int{0, 100} {
		b := newBook(t)
		w := testkit.Must(b.Acquire(t.Context(), task))
		write(t, w, ledger.MaxEntries)
		head, entries, err := b.Logs.Read(t.Context(), task.Name(), envelope.Cursor{}, ledger.MaxEntries)
		is(t, err, nil)
		write(t, w, 10)

		visited, err := walk(t, b, func() {
			b.Logs = teststore.Open(t)
			testkit.Must(b.Logs.Acquire(t.Context(), task.Name(), head.Last.Epoch, 0, head.Expires))
			is(t, b.Logs.Append(t.Context(), &ledger.Change{Name: task.Name(), Writer: head.Last.Epoch, Entries: entries, Log: head}), nil)
			write(t, testkit.Must(b.Acquire(t.Context(), task)), rewritten)
		})
		if is(t, err, ledger.ErrUnknownCursor); visited >= ledger.MaxEntries+10 {
			t.Errorf("it went on to event %d", visited)
		}
	}
}

func TestPageOfEventsThatCompressWellStaysSmall(t *testing.T) {
	b := newBook(t)
	w := testkit.Must(b.Acquire(t.Context(), task))
	for range 6 {
		is(t, w.Add(event(strings.Repeat("x", 1<<20))), nil)
	}
	is(t, w.Commit(t.Context()), nil)
	if _, page, err := b.Read(t.Context(), task, envelope.Cursor{}); err != nil || len(page) != 4 {
		t.Errorf("got %d events and %v", len(page), err)
	}
}
