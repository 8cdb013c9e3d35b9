// Package tasklog keeps the events of tasks in the ledger's logs, sealed and
// within quotas.
package tasklog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// ErrImporting says that a history is incomplete until an import has finished.
var ErrImporting = errors.New("the task's history is being imported")

// A Task is an A2A task of one route.
type Task struct{ Route, ID string }

// Name is the name of the task's log.
func (t Task) Name() string { return t.Route + " " + t.ID }

// Named is the inverse of Name. A route's path has no space.
func Named(name string) Task {
	route, id, _ := strings.Cut(name, " ")
	return Task{route, id}
}

// An Event is one of a task's.
type Event struct {
	sse.Event
	Cursor envelope.Cursor
	Resync bool
}

// MaxType is the longest event type that can be kept.
const MaxType = 255

// PageBytes ends a page. The store's own limit counts compressed bytes.
const PageBytes = 4 << 20

// AppendPlace appends what binds an event to its task and position.
func AppendPlace(dst []byte, name string, at envelope.Cursor) []byte {
	return append(binary.BigEndian.AppendUint64(append(append(dst, "event\n"...), at.Epoch[:]...), at.Seq), name...)
}

// appendStored appends a byte that is 1 for a resync, the type's length, the type and the data.
func (e *Event) appendStored(dst []byte) []byte {
	var resync byte
	if e.Resync {
		resync = 1
	}
	return append(append(append(dst, resync, byte(len(e.Type))), e.Type...), e.Data...)
}

// A Book holds the histories.
type Book struct {
	Logs  ledger.Logs
	Vault *vault.Vault
	// Retention is how long a history outlasts its latest event.
	Retention time.Duration
	MaxEvents uint64
	MaxBytes  int64
	// Lease is how long a writer that is not heard from keeps others out.
	Lease time.Duration
}

// Head returns a task's head, or ledger.ErrUnknownCursor if it lacks that point.
func (b *Book) Head(ctx context.Context, task Task, holding envelope.Cursor) (ledger.Log, error) {
	log, _, err := b.read(ctx, task.Name(), holding, 0)
	return log, err
}

func (b *Book) read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	log, entries, err := b.Logs.Read(ctx, name, after, limit)
	if log.State == ledger.Importing {
		return log, nil, ErrImporting
	}
	return log, entries, err
}

// Read returns the head and the next page of events.
func (b *Book) Read(ctx context.Context, task Task, after envelope.Cursor) (ledger.Log, []Event, error) {
	name := task.Name()
	log, entries, err := b.read(ctx, name, after, ledger.MaxEntries)
	if err != nil {
		return log, nil, err
	}
	events, size := make([]Event, 0, len(entries)), 0
	for _, entry := range entries {
		event, err := b.Open(name, entry)
		if err != nil {
			return log, nil, err
		}
		if events, size = append(events, event), size+len(event.Data); size >= PageBytes {
			break
		}
	}
	return log, events, nil
}

// First returns the head and the first event, which is empty if there is none.
func (b *Book) First(ctx context.Context, task Task) (ledger.Log, Event, error) {
	log, entries, err := b.read(ctx, task.Name(), envelope.Cursor{}, 1)
	if err != nil || len(entries) == 0 {
		return log, Event{}, err
	}
	first, err := b.Open(task.Name(), entries[0])
	return log, first, err
}

// Open decrypts an entry of the named log.
func (b *Book) Open(name string, entry ledger.Entry) (Event, error) {
	stored, err := b.Vault.Open(entry.Data, AppendPlace(make([]byte, 0, 128), name, entry.Cursor))
	if err == nil && (len(stored) < 2 || len(stored) < 2+int(stored[1])) {
		err = vault.ErrDamaged
	}
	if err != nil {
		return Event{}, fmt.Errorf("event %s of task %q: %w", entry.Cursor, name, err)
	}
	typeEnd := 2 + int(stored[1])
	return Event{sse.Event{Type: stored[2:typeEnd], Data: stored[typeEnd:]}, entry.Cursor, stored[0] == 1}, nil
}

// Walk visits the events from the first up to the head as it is now, which it returns.
func (b *Book) Walk(ctx context.Context, task Task, visit func(*Event) error) (ledger.Log, error) {
	head, page, err := b.Read(ctx, task, envelope.Cursor{})
	for len(page) > 0 {
		for i := range page {
			at := page[i].Cursor
			if at.Seq == head.Last.Seq && at != head.Last {
				return head, ledger.ErrUnknownCursor // it was rolled back and rewritten meanwhile
			}
			if err := visit(&page[i]); err != nil || at == head.Last {
				return head, err
			}
		}
		_, page, err = b.Read(ctx, task, page[len(page)-1].Cursor)
	}
	if err == nil && head.Last.Seq > 0 {
		err = ledger.ErrUnknownCursor // it was rolled back meanwhile
	}
	return head, err
}
