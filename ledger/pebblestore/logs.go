package pebblestore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	readBytes = 1 << 20
	shortLog  = 256
)

// A lease lives in memory, so that a restart ends it.
type lease struct {
	until time.Time
	head  storedHead
}

// head deletes a log that has expired.
func (s *store) head(l *keyLock, name string) (head storedHead, err error) {
	if l.lease != nil {
		head = l.lease.head
	} else if stored, err := s.get(l.key); stored == nil {
		return head, err
	} else if head, err = parseHead(stored); err != nil {
		return head, err
	} else if err = s.catchUp(&head, name); err != nil {
		return head, err
	}
	if head.Expires.After(time.Now()) {
		return head, nil
	}
	l.lease = nil
	return storedHead{}, s.forget(func(b *pebble.Batch) error { return deleteLog(b, name, head.Last.Seq) })
}

// catchUp moves a stored head on to the last entry.
func (s *store) catchUp(head *storedHead, name string) error {
	if head.State != ledger.Recording {
		return nil
	}
	view, err := s.entriesFrom(name, head.Last.Seq+1)
	if err != nil {
		return err
	}
	if view.Last() {
		if key, value := view.Key(), view.Value(); len(value) < entrySize {
			err = ledger.ErrDamaged
		} else {
			head.Last = envelope.Cursor{Epoch: ledger.Epoch(value), Seq: binary.BigEndian.Uint64(key[len(key)-8:])}
			head.Bytes = int64(binary.BigEndian.Uint64(value[len(head.Last.Epoch):]))
		}
	}
	return errors.Join(err, view.Close())
}

func (s *store) entriesFrom(name string, seq uint64) (*pebble.Iterator, error) {
	return s.db.NewIter(&pebble.IterOptions{LowerBound: appendEntryKey(nil, name, seq), UpperBound: appendEntryKey(nil, name, math.MaxUint64)})
}

// withHead runs use under the log's lock.
func (s *store) withHead(name string, use func(*keyLock, storedHead) error) error {
	return s.locked(headPrefix+name, func(l *keyLock) error {
		head, err := s.head(l, name)
		if err != nil {
			return err
		}
		return use(l, head)
	})
}

// Acquire implements ledger.Logs.
func (s *store) Acquire(_ context.Context, name string, writer ledger.Epoch, term time.Duration, expires time.Time) (log ledger.Log, err error) {
	if strings.Contains(name, "\x00") { // its entries could fall among another log's
		return log, errors.New("a log's name may not hold a zero byte")
	}
	err = s.withHead(name, func(l *keyLock, head storedHead) error {
		if l.lease != nil && head.writer != writer && l.lease.until.After(time.Now()) {
			return ledger.ErrHeld
		}
		if head.writer = writer; head.State == ledger.Missing {
			head.Log = ledger.Log{State: ledger.Recording, Expires: expires}
		}
		err := s.commit(func(b *pebble.Batch) error {
			return errors.Join(b.Set([]byte(l.key), head.append(nil), nil), b.Set([]byte(duePrefix+name), number(0), nil))
		})
		if err == nil {
			log, l.lease = head.Log, &lease{time.Now().Add(term), head}
		}
		return err
	})
	return log, err
}

// Renew implements ledger.Logs.
func (s *store) Renew(_ context.Context, name string, writer ledger.Epoch, term time.Duration) error {
	return s.withHead(name, func(l *keyLock, head storedHead) error {
		if l.lease == nil || head.writer != writer {
			return ledger.ErrFenced
		}
		l.lease.until = time.Now().Add(term)
		return nil
	})
}

// Append implements ledger.Logs. Pebble lets concurrent calls share a sync.
func (s *store) Append(_ context.Context, c *ledger.Change) error {
	return s.withHead(c.Name, func(l *keyLock, head storedHead) error {
		held := l.lease != nil
		follows, repeats := held && head.Last == c.After, head.Last == c.Log.Last && (held || c.Release)
		if head.State == ledger.Missing || head.writer != c.Writer || !follows && !repeats {
			return ledger.ErrFenced
		}
		// Most changes need only their entries, which halves what Pebble has to sort.
		implied := len(c.Entries) > 0 && !c.Release && head.State == ledger.Recording && c.Log.State == ledger.Recording && head.Expires.Equal(c.Log.Expires)
		head.Log = c.Log
		err := s.commit(func(b *pebble.Batch) error {
			if err := writeEntries(b, c); err != nil || implied {
				return err
			}
			return writeHead(b, c, &head)
		})
		if err != nil {
			return err
		}
		if c.Release {
			l.lease = nil
		} else {
			l.lease.head = head
		}
		return nil
	})
}

func writeEntries(b *pebble.Batch, c *ledger.Change) error {
	for _, entry := range c.Entries {
		set := b.SetDeferred(len(entryPrefix)+len(c.Name)+9, entrySize+len(entry.Data))
		appendEntryKey(set.Key[:0], c.Name, entry.Cursor.Seq)
		binary.BigEndian.PutUint64(set.Value[copy(set.Value, entry.Cursor.Epoch[:]):], uint64(c.Log.Bytes))
		copy(set.Value[entrySize:], entry.Data)
		if err := set.Finish(); err != nil {
			return err
		}
	}
	return nil
}

func writeHead(b *pebble.Batch, c *ledger.Change, head *storedHead) error {
	switch err := b.Set([]byte(headPrefix+c.Name), head.append(nil), nil); {
	case err != nil || !c.Release:
		return err
	case c.Log.State == ledger.Recording || c.Log.State == ledger.Stalled:
		return b.Set([]byte(duePrefix+c.Name), number(time.Now().Add(c.Pause).UnixMilli()), nil)
	}
	return b.Delete([]byte(duePrefix+c.Name), nil)
}

// Read implements ledger.Logs.
func (s *store) Read(_ context.Context, name string, after envelope.Cursor, limit int) (log ledger.Log, entries []ledger.Entry, err error) {
	var view *pebble.Iterator
	if err := s.enter(); err != nil {
		return log, nil, err
	}
	defer s.open.RUnlock()
	l := s.locks.lock(headPrefix + name)
	head, err := s.head(l, name)
	if err == nil {
		view, err = s.entriesFrom(name, after.Seq)
	}
	l.release() // the view is a snapshot, so the writer need not wait for a reader
	if err != nil {
		return log, nil, err
	}
	entries, err = readEntries(view, after, head.Last.Seq, min(limit, ledger.MaxEntries))
	return head.Log, entries, errors.Join(err, view.Close())
}

func readEntries(view *pebble.Iterator, after envelope.Cursor, last uint64, limit int) (entries []ledger.Entry, err error) {
	if after.Seq > last {
		return nil, ledger.ErrUnknownCursor
	}
	view.First()
	for seq, size := max(after.Seq, 1), 0; seq <= last && (seq == after.Seq || len(entries) < limit && size < readBytes); seq++ {
		if !view.Valid() || !bytes.HasSuffix(view.Key(), number(int64(seq))) || len(view.Value()) < entrySize {
			return nil, ledger.ErrDamaged
		}
		value := view.Value()
		if cursor := (envelope.Cursor{Epoch: ledger.Epoch(value), Seq: seq}); seq > after.Seq {
			entries, size = append(entries, ledger.Entry{Cursor: cursor, Data: bytes.Clone(value[entrySize:])}), size+len(value)
		} else if cursor != after {
			return nil, ledger.ErrUnknownCursor
		}
		view.Next()
	}
	return entries, nil
}

// Watch implements ledger.Logs. No other process can open the store.
func (s *store) Watch(ctx context.Context, _ func(string)) { <-ctx.Done() }

// Orphans implements ledger.Logs.
func (s *store) Orphans(context.Context) ([]string, error) {
	names, err := s.names(duePrefix, "")
	names = slices.DeleteFunc(names, func(name string) bool {
		var orphaned bool
		err = errors.Join(err, s.withHead(name, func(l *keyLock, _ storedHead) error {
			if l.lease != nil {
				orphaned = !l.lease.until.After(time.Now())
				return nil
			}
			due, found, err := s.getNumber(duePrefix + name)
			orphaned = found && due <= time.Now().UnixMilli()
			return err
		}))
		return !orphaned
	})
	return names, err
}

// DeleteLog implements ledger.Logs. It reads nothing, so it also removes a damaged log.
func (s *store) DeleteLog(ctx context.Context, name string) error {
	return s.locked(headPrefix+name, func(l *keyLock) error {
		l.lease = nil
		if err := s.apply(pebble.Sync, func(b *pebble.Batch) error { return deleteLog(b, name, math.MaxUint64) }); err != nil {
			return err
		}
		return s.reclaim(ctx, name)
	})
}

// deleteLog takes a short log entry by entry, because each range that was
// deleted since the last flush slows the look-up after the next one.
func deleteLog(b *pebble.Batch, name string, length uint64) error {
	err := errors.Join(b.Delete([]byte(headPrefix+name), nil), b.Delete([]byte(duePrefix+name), nil))
	if length > shortLog {
		return errors.Join(err, b.DeleteRange(appendEntryKey(nil, name, 0), appendEntryKey(nil, name, math.MaxUint64), nil))
	}
	for seq := uint64(1); seq <= length && err == nil; seq++ {
		err = b.Delete(appendEntryKey(nil, name, seq), nil)
	}
	return err
}

// LogNames implements ledger.Logs.
func (s *store) LogNames(context.Context) ([]string, error) { return s.names(headPrefix, "") }
