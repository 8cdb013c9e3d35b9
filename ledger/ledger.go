// Package ledger names what the gateway must remember, with one small
// interface for each need. Its subpackages are the stores.
//
// A store's error, unless it is one of this package's, leaves open whether the
// call took effect.
//
// The Go names here and in the stores serve the gateway only, and may change.
package ledger

import (
	"errors"
	"io"
)

// ErrNoSpace says that a write was refused to keep the disk from filling up.
var ErrNoSpace = errors.New("the store is out of space")

// ErrDamaged says that one log or record is not as it was written. The rest may be whole.
var ErrDamaged = errors.New("a stored value is damaged")

// A Store meets every need. Later versions add needs, so embed one rather than
// implement it.
type Store interface {
	Nonces
	Logs
	Records
	Quotas
	io.Closer
}
