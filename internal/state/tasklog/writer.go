package tasklog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// ErrQuota says that a history has no room for more.
var ErrQuota = errors.New("the task's history has reached its quota")

// Patience is how long a write is repeated while the store fails. It costs less
// than the gap that giving up leaves.
const Patience = 5 * time.Second

// A Writer holds a task's lease under an epoch of its own. After an error other
// than ErrQuota it must write no more, since one position could get two events.
// Only Renew may be called concurrently.
type Writer struct {
	book  *Book
	name  string
	epoch ledger.Epoch
	// Log is the head as of the last commit.
	Log ledger.Log

	added   []ledger.Entry
	bytes   int64
	scratch []byte
}

// Acquire returns the task's only writer, or ledger.ErrHeld or ErrImporting.
func (b *Book) Acquire(ctx context.Context, task Task) (*Writer, error) {
	w := &Writer{book: b, name: task.Name()}
	_, _ = rand.Read(w.epoch[:])
	err := retry.Persist(ctx, Patience, func() (err error) {
		w.Log, err = b.Logs.Acquire(ctx, w.name, w.epoch, b.Lease, time.Now().Add(b.Retention))
		return err
	}, ledger.ErrHeld)
	if err == nil && w.Log.State == ledger.Importing { // released so, it is an orphan no more
		err = errors.Join(ErrImporting, w.Release(ctx, ledger.Importing, 0))
	}
	return w, err
}

// Renew extends the lease, or returns ledger.ErrFenced.
func (w *Writer) Renew(ctx context.Context) error {
	return w.book.Logs.Renew(ctx, w.name, w.epoch, w.book.Lease)
}

// Abandon ends the lease, wherever the log stands. It may fail unnoticed,
// since the lease runs out anyway.
func (w *Writer) Abandon(ctx context.Context) { _ = w.book.Logs.Renew(ctx, w.name, w.epoch, 0) }

// Add gives the event its cursor, and keeps it for the next commit. At most
// ledger.MaxEntries may wait.
func (w *Writer) Add(e *Event) error {
	if len(e.Type) > MaxType {
		return fmt.Errorf("an event's type has %d bytes, and at most %d can be kept", len(e.Type), MaxType)
	}
	if len(w.added) == ledger.MaxEntries {
		return errors.New("too many events are waiting for a commit")
	}
	e.Cursor = envelope.Cursor{Epoch: w.epoch, Seq: w.Log.Last.Seq + uint64(len(w.added)) + 1}
	size := int64(len(e.Data))
	if e.Cursor.Seq > w.book.MaxEvents || w.Log.Bytes+w.bytes+size > w.book.MaxBytes {
		return ErrQuota
	}
	place := AppendPlace(w.scratch[:0], w.name, e.Cursor)
	both := e.appendStored(place)
	sealed := w.book.Vault.Seal(nil, both[len(place):], both[:len(place)])
	w.added, w.bytes = append(w.added, ledger.Entry{Cursor: e.Cursor, Data: sealed}), w.bytes+size
	if cap(both) <= 4<<10 { // a quiet task holds little
		w.scratch = both
	}
	return nil
}

// Commit makes the added events durable, and marks the task as being recorded.
func (w *Writer) Commit(ctx context.Context) error {
	return w.apply(ctx, &ledger.Change{Log: ledger.Log{State: ledger.Recording}})
}

// Release is a last commit. If the state needs a writer, one is due after pause.
func (w *Writer) Release(ctx context.Context, state ledger.State, pause time.Duration) error {
	return w.apply(ctx, &ledger.Change{Log: ledger.Log{State: state}, Release: true, Pause: pause})
}

func (w *Writer) apply(ctx context.Context, c *ledger.Change) error {
	c.Name, c.Writer, c.After, c.Entries = w.name, w.epoch, w.Log.Last, w.added
	c.Log.Last, c.Log.Bytes, c.Log.Expires = w.Log.Last, w.Log.Bytes+w.bytes, w.Log.Expires
	if n := len(w.added); n > 0 {
		c.Log.Last = w.added[n-1].Cursor
		// With some to spare, so that it seldom has to move.
		if due := time.Now().Add(w.book.Retention); c.Log.Expires.Before(due) {
			c.Log.Expires = due.Add(w.book.Retention / 64)
		}
	}
	err := retry.Persist(ctx, Patience, func() error { return w.book.Logs.Append(ctx, c) }, ledger.ErrFenced)
	if err == nil {
		clear(w.added)
		w.Log, w.added, w.bytes = c.Log, w.added[:0], 0
	}
	return err
}
