package vault

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Forever is the lifetime of a record that must not expire.
const Forever = 100 * 365 * 24 * time.Hour

// A Table holds values of one type as sealed JSON records.
type Table[T any] struct {
	Records ledger.Records
	Vault   *Vault
}

// A Row is one version of a record. It is empty if there is none.
type Row[T any] struct {
	Value T
	ledger.Record
}

// Exists reports whether there is a record.
func (r Row[T]) Exists() bool { return r.Record.Value != nil }

// Is reports whether both are the same version. No two writes seal alike.
func (r Row[T]) Is(other Row[T]) bool { return bytes.Equal(r.Record.Value, other.Record.Value) }

// RecordPlace is what binds a record to its name.
func RecordPlace(name string) []byte { return []byte("record\n" + name) }

// Seal makes a Row for Swap.
func (t Table[T]) Seal(name string, value T, expires time.Time) Row[T] {
	return Row[T]{value, ledger.Record{Value: t.Vault.SealJSON(value, RecordPlace(name)), Expires: expires}}
}

// Get returns the row of that name.
func (t Table[T]) Get(ctx context.Context, name string) (Row[T], error) {
	return t.GetUnless(ctx, name, Row[T]{})
}

// GetUnless is Get, but spares decrypting a row that is known already.
func (t Table[T]) GetUnless(ctx context.Context, name string, known Row[T]) (Row[T], error) {
	record, err := t.Records.Record(ctx, name)
	if err != nil {
		return Row[T]{}, err
	}
	if known.Is(Row[T]{Record: record}) {
		return known, nil
	}
	return t.open(name, record)
}

// Swap puts next in the place of old, and returns the row that then stands.
// Unless that is next, it lacks its expiry.
func (t Table[T]) Swap(ctx context.Context, name string, old, next Row[T]) (Row[T], error) {
	standing, err := t.Records.Swap(ctx, name, old.Record.Value, next.Record)
	if err != nil {
		return Row[T]{}, err
	}
	if bytes.Equal(standing, next.Record.Value) {
		return next, nil
	}
	return t.open(name, ledger.Record{Value: standing})
}

// Update stores what change makes of a row, and starts again if another has come between.
// To leave the row as it is, change returns it. Update returns the row that then stands.
func (t Table[T]) Update(ctx context.Context, name string, change func(Row[T]) (Row[T], error)) (Row[T], error) {
	row, err := t.Get(ctx, name)
	for done := false; err == nil && !done; {
		var next Row[T]
		if next, err = change(row); err != nil || next.Is(row) {
			break
		}
		row, err = t.Swap(ctx, name, row, next)
		done = row.Is(next)
	}
	return row, err
}

// Put stores a value in the place of whatever stands.
func (t Table[T]) Put(ctx context.Context, name string, value T, expires time.Time) error {
	_, err := t.Update(ctx, name, func(Row[T]) (Row[T], error) { return t.Seal(name, value, expires), nil })
	return err
}

func (t Table[T]) open(name string, record ledger.Record) (Row[T], error) {
	row := Row[T]{Record: record}
	if !row.Exists() {
		return row, nil
	}
	if err := t.Vault.OpenJSON(record.Value, RecordPlace(name), &row.Value); err != nil {
		return Row[T]{}, fmt.Errorf("record %q: %w", name, err)
	}
	return row, nil
}
