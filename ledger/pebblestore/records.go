package pebblestore

import (
	"bytes"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Record implements ledger.Records.
func (s *store) Record(_ context.Context, name string) (record ledger.Record, err error) {
	err = s.locked(recordPrefix+name, func(l *keyLock) error {
		record, err = s.record(l.key)
		return err
	})
	return record, err
}

// record deletes one that has expired.
func (s *store) record(key string) (ledger.Record, error) {
	stored, err := s.get(key)
	if stored == nil {
		return ledger.Record{}, err
	}
	expires, value, err := cutNumber(stored)
	if err == nil && expires <= time.Now().UnixMilli() {
		return ledger.Record{}, s.forget(func(b *pebble.Batch) error { return b.Delete([]byte(key), nil) })
	}
	return ledger.Record{Value: value, Expires: time.UnixMilli(expires)}, err
}

// Swap implements ledger.Records.
func (s *store) Swap(_ context.Context, name string, old []byte, next ledger.Record) (standing []byte, err error) {
	err = s.locked(recordPrefix+name, func(l *keyLock) error {
		current, err := s.record(l.key)
		if standing = current.Value; err != nil || !bytes.Equal(standing, old) {
			return err
		}
		if standing = next.Value; standing == nil {
			return s.db.Delete([]byte(l.key), pebble.Sync)
		}
		return s.put(l.key, append(number(next.Expires.UnixMilli()), next.Value...))
	})
	return standing, err
}

// RecordNames implements ledger.Records.
func (s *store) RecordNames(_ context.Context, prefix string) ([]string, error) {
	return s.names(recordPrefix, prefix)
}
