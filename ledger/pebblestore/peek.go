package pebblestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Peek opens the records of the store in dir as they stand, for reading. It takes no lock and
// writes nothing, so it keeps no gateway from starting. Beside a running one it may fail.
// Its error wraps [fs.ErrNotExist] if there is no store.
func Peek(dir string) (*Snapshot, error) {
	if found, err := pebble.Peek(dir, vfs.Default); err != nil {
		return nil, err
	} else if !found.Exists {
		return nil, fmt.Errorf("the store in %s: %w", dir, fs.ErrNotExist)
	}
	s := &store{stop: func() {}}
	var err error
	if s.db, err = pebble.Open(dir, &pebble.Options{ReadOnly: true, FS: unlocked{vfs.Default}, Logger: logger{slog.New(slog.DiscardHandler)}}); err != nil {
		return nil, fmt.Errorf("reading the store in %s: %s", dir, err.Error()) // a missing part is no missing store
	}
	if version, found, err := s.getNumber(keyVersion); err != nil || found && version != formatVersion {
		return nil, errors.Join(fmt.Errorf("the store in %s is not of format %d", dir, formatVersion), err, s.Close())
	}
	return &Snapshot{s}, nil
}

type unlocked struct{ vfs.FS }

func (unlocked) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// A Snapshot is a [ledger.Records] that cannot be written.
type Snapshot struct{ store *store }

// Record implements ledger.Records.
func (s *Snapshot) Record(_ context.Context, name string) (ledger.Record, error) {
	if err := s.store.enter(); err != nil {
		return ledger.Record{}, err
	}
	defer s.store.open.RUnlock()
	record, err := s.store.record(recordPrefix + name)
	if errors.Is(err, pebble.ErrReadOnly) { // it has expired, and stays for the sweep
		err = nil
	}
	return record, err
}

// RecordNames implements ledger.Records.
func (s *Snapshot) RecordNames(ctx context.Context, prefix string) ([]string, error) {
	return s.store.RecordNames(ctx, prefix)
}

// Swap always fails.
func (*Snapshot) Swap(context.Context, string, []byte, ledger.Record) ([]byte, error) {
	return nil, pebble.ErrReadOnly
}

// Close lets go of the store's files.
func (s *Snapshot) Close() error { return s.store.Close() }
