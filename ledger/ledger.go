// Package ledger names what the gateway must remember, with one small
// interface for each need. Its subpackages are the stores.
//
// A store's error, unless it is one of this package's, leaves open whether the
// call took effect.
//
// The gateway uses every need. A program that verifies requests with package
// envelope needs only [Nonces].
//
// No interface here will gain a method, so you may implement or wrap any of them.
// A later need gets an interface of its own, which the stores then implement too,
// and which a caller finds by a type assertion on its [Store]. A struct may gain a
// field whose zero value changes nothing, and [State] may gain values.
package ledger

import (
	"errors"
	"io"
)

// ErrNoSpace says that a write was refused to keep the disk from filling up.
var ErrNoSpace = errors.New("the store is out of space")

// ErrDamaged says that one log or record is not as it was written. The rest may be whole.
var ErrDamaged = errors.New("a stored value is damaged")

// A Store meets all these needs. It is safe for concurrent use.
type Store interface {
	Nonces
	Logs
	Records
	Quotas
	io.Closer
}
