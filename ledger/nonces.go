package ledger

import (
	"context"
	"errors"
)

var (
	// ErrReplayed says that a nonce was used before.
	ErrReplayed = errors.New("the nonce was used before")
	// ErrForgotten says that the store cannot vouch for a request of that time.
	ErrForgotten = errors.New("the store may have forgotten nonces of that time")
)

// Nonces lets each request through once.
type Nonces interface {
	// UseNonce records (app, nonce) for a request of the given Unix time.
	//
	// It returns nil at most once for a pair, however calls overlap, and only
	// when the record would survive a power cut. It may drop a record whose
	// time has left the window, but from then on it must answer ErrForgotten
	// for that time, whatever happens to the clock or the window.
	UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error
}
