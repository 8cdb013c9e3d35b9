package pebblestore

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// sweepMargin keeps nonces past the window, for a clock that is set back a little.
const sweepMargin = time.Minute

// UseNonce implements ledger.Nonces.
func (s *Store) UseNonce(_ context.Context, app string, nonce [16]byte, timestamp int64) error {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return pebble.ErrClosed
	}
	key := noncePrefix + string(nonce[:]) + app
	if _, taken := s.claims.LoadOrStore(key, nil); taken {
		return ledger.ErrReplayed
	}
	defer s.claims.Delete(key)

	switch _, err := s.get([]byte(key)); {
	case err == nil:
		return ledger.ErrReplayed
	case !errors.Is(err, pebble.ErrNotFound):
		return err
	// Read after the look-up, as a sweep moves the horizon before it deletes.
	case timestamp < s.horizon.Load():
		return ledger.ErrForgotten
	}
	return s.put([]byte(key), timestamp)
}

func (s *Store) sweepRegularly(ctx context.Context) {
	ticker := time.NewTicker(s.window + sweepMargin)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			if err := s.sweep(ctx, now); err != nil {
				s.log.Error("sweeping old nonces", "error", err)
			}
		}
	}
}

// sweep forgets the nonces whose time has left the window.
func (s *Store) sweep(ctx context.Context, now time.Time) error {
	horizon := max(s.horizon.Load(), now.Add(-s.window-sweepMargin).Unix())
	if err := s.put([]byte(keyHorizon), horizon); err != nil {
		return err
	}
	s.horizon.Store(horizon)

	nonces, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(noncePrefix), UpperBound: []byte(nonceEnd)})
	if err != nil {
		return err
	}
	for ok := nonces.First(); ok && err == nil && ctx.Err() == nil; ok = nonces.Next() {
		var timestamp int64
		if timestamp, err = decode(nonces.Value()); err == nil && timestamp < horizon {
			err = s.db.Delete(nonces.Key(), pebble.NoSync)
		}
	}
	return errors.Join(err, nonces.Close())
}
