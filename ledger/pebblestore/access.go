package pebblestore

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// enter keeps the store open until s.open.RUnlock, since Pebble panics once closed.
func (s *store) enter() error {
	if s.open.RLock(); s.closed {
		s.open.RUnlock()
		return pebble.ErrClosed
	}
	return nil
}

// locked runs use with the store open, and the key to itself.
func (s *store) locked(key string, use func(*keyLock) error) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.open.RUnlock()
	l := s.locks.lock(key)
	defer l.release()
	return use(l)
}

// get returns nil for a missing key.
func (s *store) get(key string) ([]byte, error) {
	value, closer, err := s.db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

func (s *store) getNumber(key string) (n int64, found bool, err error) {
	value, err := s.get(key)
	if value == nil {
		return 0, false, err
	}
	n, _, err = cutNumber(value)
	return n, true, err
}

func (s *store) put(key string, value []byte) error {
	return s.commit(func(b *pebble.Batch) error { return b.Set([]byte(key), value, nil) })
}

// commit returns once the batch is on disk.
func (s *store) commit(fill func(*pebble.Batch) error) error {
	if err := s.space.check(); err != nil {
		return err
	}
	s.commits.Add(1)
	return s.apply(pebble.Sync, fill)
}

// syncPause follows each sync. Under load it lets more commits share the next, which
// saves a quarter of an event's CPU. A lone writer never waits.
func (s *store) syncPause() time.Duration {
	const busy, pause = 3, 1500 * time.Microsecond
	if s.commits.Swap(0) < busy {
		return 0
	}
	return pause
}

// forget deletes what is out of date anyway, so it needs no sync. It is let
// into the reserve, as it is what frees space.
func (s *store) forget(fill func(*pebble.Batch) error) error { return s.apply(pebble.NoSync, fill) }

func (s *store) apply(options *pebble.WriteOptions, fill func(*pebble.Batch) error) error {
	b := s.db.NewBatch()
	err := fill(b)
	if err == nil {
		err = b.Commit(options)
	}
	return errors.Join(err, b.Close())
}

// scan visits the keys of a table that have a prefix, until visit fails. Its
// arguments hold only during the call.
func (s *store) scan(table, prefix string, visit func(name, value []byte) error) error {
	end := []byte(table + prefix)
	end[len(end)-1]++ // prefixes are ASCII
	keys, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(table + prefix), UpperBound: end})
	if err != nil {
		return fmt.Errorf("scanning: %w", err)
	}
	for ok := keys.First(); ok && err == nil; ok = keys.Next() {
		err = visit(keys.Key()[len(table):], keys.Value())
	}
	return errors.Join(err, keys.Close())
}

func (s *store) names(table, prefix string) (names []string, err error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.open.RUnlock()
	err = s.scan(table, prefix, func(name, _ []byte) error {
		names = append(names, string(name))
		return nil
	})
	return names, err
}
