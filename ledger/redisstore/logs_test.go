package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

type writer struct {
	t     *testing.T
	s     *store
	name  string
	epoch ledger.Epoch
	head  ledger.Log
	acked atomic.Uint64
}

func acquire(t *testing.T, s *store, name string) *writer {
	w := &writer{t: t, s: s, name: name}
	_, _ = rand.Read(w.epoch[:])
	w.head = testkit.Must(s.Acquire(t.Context(), name, w.epoch, 0, time.Now().Add(time.Hour)))
	return w
}

// add appends an entry that names its place. After a failure, it repeats the same change.
func (w *writer) add() error {
	c := &ledger.Change{Name: w.name, Writer: w.epoch, After: w.head.Last, Log: w.head}
	c.Log.Last = envelope.Cursor{Epoch: w.epoch, Seq: c.After.Seq + 1}
	c.Entries = []ledger.Entry{{Cursor: c.Log.Last, Data: []byte(w.name + c.Log.Last.String())}}
	err := w.s.Append(w.t.Context(), c)
	if err == nil {
		w.head = c.Log
		w.acked.Store(c.Log.Last.Seq)
	}
	return err
}

// read checks the entries after a cursor, and that they reach what was acknowledged.
func (w *writer) read(after envelope.Cursor) error {
	for acked := w.acked.Load(); ; {
		_, entries, err := w.s.Read(w.t.Context(), w.name, after, ledger.MaxEntries)
		for _, entry := range entries {
			if after = entry.Cursor; string(entry.Data) != w.name+after.String() {
				return fmt.Errorf("entry %s of %s is %q", after, w.name, entry.Data)
			}
		}
		if err != nil || after.Seq >= acked {
			return err
		} else if len(entries) == 0 {
			return fmt.Errorf("%s ends at %d, and %d were acknowledged", w.name, after.Seq, acked)
		}
	}
}

// expectNoFork is for a writer whose last entry was lost. Its readers may have seen that.
func (w *writer) expectNoFork() {
	is(w.t, w.add(), ledger.ErrFenced)
	is(w.t, w.read(w.head.Last), ledger.ErrUnknownCursor)
	next := acquire(w.t, w.s, w.name)
	for range 3 {
		is(w.t, next.add(), nil)
	}
	is(w.t, w.add(), ledger.ErrFenced)
	is(w.t, w.read(w.head.Last), ledger.ErrUnknownCursor) // now that the position is taken again
	is(w.t, next.read(envelope.Cursor{}), nil)
}

// The traffic keeps appending through a failure, and watches one of its logs.
type traffic struct {
	t       *testing.T
	s       *store
	writers []*writer
	heard   atomic.Int64
}

func startWriting(t *testing.T, s *store) *traffic {
	l := &traffic{t: t, s: s}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { s.Watch(t.Context(), func(string) { l.heard.Add(1) }) })
	for i := range 12 {
		w := acquire(t, s, fmt.Sprint("task ", i))
		l.writers = append(l.writers, w)
		testkit.Must(s.Swap(t.Context(), w.name, nil, ledger.Record{Value: []byte(w.name), Expires: w.head.Expires}))
		running.Go(func() {
			for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
				if errors.Is(w.add(), ledger.ErrFenced) {
					t.Errorf("%s was fenced at %d", w.name, w.head.Last.Seq)
					return
				}
			}
		})
	}
	testkit.Eventually(t, "the watch has begun", s.watching.Load)
	is(t, l.writers[0].read(envelope.Cursor{}), nil)
	l.awaitProgress()
	return l
}

func (l *traffic) awaitProgress() {
	heard := l.heard.Load()
	for _, w := range l.writers {
		before := w.acked.Load()
		testkit.Eventually(l.t, w.name+" goes on", func() bool { return w.acked.Load() > before })
	}
	testkit.Eventually(l.t, "a change is announced", func() bool { return l.heard.Load() > heard })
}

// expectWhole requires that every writer goes on, and that nothing acknowledged is lost.
func (l *traffic) expectWhole() {
	l.awaitProgress()
	var names []string
	testkit.Eventually(l.t, "the logs can be listed", func() bool {
		var err error
		names, err = l.s.LogNames(l.t.Context())
		return err == nil
	})
	for _, w := range l.writers {
		is(l.t, w.read(envelope.Cursor{}), nil)
		if record, err := l.s.Record(l.t.Context(), w.name); string(record.Value) != w.name || !slices.Contains(names, w.name) {
			l.t.Errorf("%s: its record is %q and %v, and the logs are %q", w.name, record.Value, err, names)
		}
	}
}

func TestManyWritersAndReadersShareConnections(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	for replicas, most := range []int{16, 16 + dedicatedConns} {
		if replicas > 0 {
			server.StartReplica(testkit.Durable)
		}
		s := open(t, server, Options{WaitForReplicas: replicas, Timeout: 20 * time.Second})
		var callers sync.WaitGroup
		for i := range 600 {
			callers.Go(func() {
				w := acquire(t, s, fmt.Sprint(replicas, " ", i))
				if is(t, w.add(), nil); i%3 == 0 { // each change of a batch gets its own verdict
					acquire(t, s, w.name)
					is(t, w.add(), ledger.ErrFenced)
				} else {
					is(t, w.add(), nil)
				}
				is(t, w.read(envelope.Cursor{}), nil)
			})
		}
		callers.Wait()
		if n := strings.Count(server.CLI("client", "list"), "\n"); n > most {
			t.Errorf("with %d replicas there are %d connections", replicas, n)
		}
		is(t, s.Close(), nil)
	}
}

func TestFullServerRefusesWritesAndCanBeReadAndFreed(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	server.StartReplica(testkit.Durable)
	s := open(t, server, Options{WaitForReplicas: 1})
	w, other := acquire(t, s, "task"), acquire(t, s, "other")
	is(t, w.add(), nil)
	server.CLI("config", "set", "maxmemory", "1")
	if err := w.add(); err == nil || !strings.Contains(err.Error(), "OOM") {
		t.Errorf("got %v", err)
	}
	is(t, w.read(envelope.Cursor{}), nil)
	is(t, s.DeleteLog(t.Context(), other.name), nil)
	server.CLI("config", "set", "maxmemory", "0")
	is(t, w.add(), nil)
	is(t, w.read(envelope.Cursor{}), nil)
}

func TestChangesQueuedForASilentServerEnd(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, testkit.Durable)
	s := open(t, server, Options{Timeout: time.Second})
	server.CLI("client", "pause", "60000")
	gone, leave := context.WithCancel(t.Context())
	leave()
	large := &ledger.Change{Name: "task", Entries: []ledger.Entry{{Data: make([]byte, batchBytes)}}}
	for range 30 {
		is(t, s.Append(gone, large), context.Canceled)
	}
	patient, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	if err := s.Append(patient, large); err == nil || patient.Err() != nil {
		t.Errorf("each batch had a timeout after the other's: %v", err)
	}
}

func TestLaterFormatOfALogIsRefused(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	w := acquire(t, open(t, server, Options{}), "task")
	server.CLI("hset", w.s.logKeys(w.name)[0], "format", "2")
	_, acquireErr := w.s.Acquire(t.Context(), w.name, ledger.Epoch{}, 0, w.head.Expires)
	for _, err := range []error{acquireErr, w.read(envelope.Cursor{})} {
		if err == nil || !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v", err)
		}
	}
}
