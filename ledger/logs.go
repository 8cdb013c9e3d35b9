package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

var (
	// ErrHeld says that another writer has the lease.
	ErrHeld = errors.New("the log has another writer")
	// ErrFenced says that the writer has been replaced, or that the log does
	// not end where the writer left it. Nothing was written.
	ErrFenced = errors.New("the log has been taken over or rolled back")
	// ErrUnknownCursor says that the log does not hold that point.
	ErrUnknownCursor = errors.New("the log does not hold the cursor")
)

// An Epoch names one writer of one log.
type Epoch = [8]byte

// A State says whether more is to come in a log. The numbers are stored.
type State uint8

// The states.
const (
	Missing   State = iota // there is no such log
	Recording              // it needs a writer
	Waiting                // for the caller's input
	Finished               // for good
	Stalled                // its source is failing, and is tried again now and then
	Lost                   // its source no longer knows it
	Full                   // it has met a limit, for good
	Importing              // only its start is here, and only an import may write the rest
)

// A Log is the head of one task's history.
type Log struct {
	State State
	// Last is the zero Cursor while there are no entries.
	Last envelope.Cursor
	// Bytes is the writer's own count.
	Bytes   int64
	Expires time.Time
}

// An Entry is one event.
type Entry struct {
	Cursor envelope.Cursor
	Data   []byte
}

// MaxEntries is the most entries in one Change, or from one Read.
const MaxEntries = 512

// A Change is one atomic write to a log.
type Change struct {
	Name   string
	Writer Epoch
	// After is where the log must end now. Entries count on from it.
	After   envelope.Cursor
	Entries []Entry
	// Log is the head from then on.
	Log Log
	// Release gives up the lease. A log left Recording or Stalled becomes an
	// orphan after Pause, and may be acquired at once all the same.
	Release bool
	Pause   time.Duration
}

// Logs holds an append-only log for each task. A name is printable ASCII.
type Logs interface {
	// Acquire makes writer the log's only one, unless another's lease still
	// runs, and returns the head. A missing log is created as Recording, until
	// expires. Leases may all end when the only process that can hold one does.
	Acquire(ctx context.Context, name string, writer Epoch, lease time.Duration, expires time.Time) (Log, error)
	// Renew makes the lease end that long from now, or returns ErrFenced.
	Renew(ctx context.Context, name string, writer Epoch, lease time.Duration) error
	// Append checks the writer and After, and applies the change whole or not
	// at all. It returns nil only when the change would survive a power cut.
	// Repeating the latest change is harmless, and succeeds.
	Append(ctx context.Context, change *Change) error
	// Read returns the head and, from the same moment, the entries that follow
	// after: at most limit, and past about 1 MiB no more. It returns nothing
	// that could still be lost. The zero Cursor is the start of any log, even
	// a missing one.
	Read(ctx context.Context, name string, after envelope.Cursor, limit int) (Log, []Entry, error)
	// Watch names the logs that other processes change, of those that this one has
	// read since it began to watch, until ctx ends. It may miss some. changed must not block.
	Watch(ctx context.Context, changed func(name string))
	// Orphans returns the logs that are due a new writer.
	Orphans(ctx context.Context) ([]string, error)
	// DeleteLog removes a log, and fences its writer.
	DeleteLog(ctx context.Context, name string) error
	// LogNames returns the names in order. Some may have expired.
	LogNames(ctx context.Context) ([]string, error)
}
