package storerpc

import (
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// version is that of the messages, which are gobs. A command may be newer than the gateway.
const version = 1

// A request is a method of the store, and the arguments that it has.
type request struct {
	Version      int
	Method, Name string

	Writer  ledger.Epoch
	Lease   time.Duration
	Expires time.Time
	Change  ledger.Change
	After   envelope.Cursor
	Limit   int
	Old     []byte
	Next    ledger.Record
}

type response struct {
	Log     ledger.Log
	Entries []ledger.Entry
	Record  ledger.Record
	Names   []string
	Failure *failure
}

// kinds are the errors that callers tell apart.
var kinds = []error{ledger.ErrHeld, ledger.ErrFenced, ledger.ErrUnknownCursor, ledger.ErrDamaged, ledger.ErrNoSpace}

// A failure is a store's error on the wire.
type failure struct{ Text, Kind string }

func failed(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kind = kind.Error()
		}
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(kind error) bool { return f.Kind == kind.Error() }
