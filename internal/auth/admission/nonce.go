package admission

import (
	"context"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// EarlyNonces is a store that can tell a replay before it has been to the disk,
// so that a nonce can share its wait with the call's intent.
type EarlyNonces interface {
	// ReserveNonce is UseNonce, but the record may be lost until AwaitNonce has returned nil for its serial.
	ReserveNonce(app string, nonce [16]byte, timestamp int64) (serial uint64, err error)
	AwaitNonce(serial uint64) error
	// SyncNonces is AwaitNonce for all that are reserved, and leaves it to that to report a failure.
	SyncNonces()
}

// A Nonce has been used up, but perhaps not yet durably.
type Nonce struct {
	store  EarlyNonces // nil if it was durable at once
	serial uint64
}

// Await returns nil once the Nonce would survive a power cut. Before that,
// nothing may be forwarded or sealed for its request, or a replay could get another answer.
func (n Nonce) Await() error {
	if n.store == nil {
		return nil
	}
	return nonceRefusal(n.store.AwaitNonce(n.serial))
}

func (v *Verifier) useNonce(ctx context.Context, s *Signed) (err error) {
	if early, ok := v.Nonces.(EarlyNonces); ok {
		s.Nonce.store = early
		s.Nonce.serial, err = early.ReserveNonce(s.app.ID, s.request.Nonce, s.request.Timestamp)
	} else {
		err = v.Nonces.UseNonce(ctx, s.app.ID, s.request.Nonce, s.request.Timestamp)
	}
	return nonceRefusal(err)
}

func nonceRefusal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ledger.ErrReplayed):
		return fmt.Errorf("%w: %w", envelope.Replayed, err)
	}
	return fmt.Errorf("%w: %w", envelope.Unavailable, err)
}
