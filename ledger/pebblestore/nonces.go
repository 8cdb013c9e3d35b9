package pebblestore

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// UseNonce implements ledger.Nonces.
func (s *store) UseNonce(_ context.Context, app string, nonce [16]byte, timestamp int64) error {
	return s.takeNonce(app, nonce, timestamp, s.put)
}

// ReserveNonce, AwaitNonce and SyncNonces are UseNonce in two halves, for the gateway.
func (s *store) ReserveNonce(app string, nonce [16]byte, timestamp int64) (serial uint64, err error) {
	err = s.takeNonce(app, nonce, timestamp, func(key string, value []byte) error {
		if err := s.space.check(); err != nil {
			return err
		}
		return s.db.Set([]byte(key), value, pebble.NoSync)
	})
	if err != nil {
		return 0, err
	}
	return s.reserved.Add(1), nil // only once it is in the write-ahead log, ahead of any sync that counts it
}

func (s *store) AwaitNonce(serial uint64) error {
	if serial <= s.synced.Load() {
		return nil
	} else if err := s.enter(); err != nil {
		return err
	}
	defer s.open.RUnlock()
	covered := s.reserved.Load()
	s.commits.Add(1)
	if err := s.db.LogData(nil, pebble.Sync); err != nil {
		return err
	}
	for before := s.synced.Load(); before < covered && !s.synced.CompareAndSwap(before, covered); {
		before = s.synced.Load()
	}
	return nil
}

func (s *store) SyncNonces() { _ = s.AwaitNonce(s.reserved.Load()) }

func (s *store) takeNonce(app string, nonce [16]byte, timestamp int64, put func(key string, value []byte) error) error {
	if s.window == 0 {
		return errors.New("the store was opened without a Window, so it takes no nonces")
	}
	return s.locked(noncePrefix+string(nonce[:])+app, func(l *keyLock) error {
		switch _, used, err := s.getNumber(l.key); {
		case err != nil:
			return err
		case used:
			return ledger.ErrReplayed
		// Read after the look-up, as a sweep moves the horizon before it deletes.
		case timestamp < s.horizon.Load():
			return ledger.ErrForgotten
		}
		return put(l.key, number(timestamp))
	})
}
