package pebblestore

import (
	"context"
	"errors"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// UseNonce implements ledger.Nonces.
func (s *store) UseNonce(_ context.Context, app string, nonce [16]byte, timestamp int64) error {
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
		return s.put(l.key, number(timestamp))
	})
}
