package ledger

import (
	"context"
	"time"
)

// A Record is a value that is kept until it expires. The zero Record is none.
type Record struct {
	Value   []byte
	Expires time.Time
}

// Records holds small named facts: who owns a task, and what became of an
// idempotency key. A name is UTF-8, and a value is never empty.
type Records interface {
	// Record returns the record of that name.
	Record(ctx context.Context, name string) (Record, error)
	// Swap stores next, or deletes for the zero Record, if the value is old.
	// It is atomic, and returns the value that then stands, once that would
	// survive a power cut.
	Swap(ctx context.Context, name string, old []byte, next Record) ([]byte, error)
	// RecordNames returns the names with a prefix, in order. Some may have expired.
	RecordNames(ctx context.Context, prefix string) ([]string, error)
}
