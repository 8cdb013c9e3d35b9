// Package ledgerops is what an operator does to a ledger: list, show, check, export,
// import and purge. Gateways may be using the store all the while.
package ledgerops

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A Store is the part of ledger.Store that upkeep needs. It has no nonces.
type Store interface {
	ledger.Records
	Acquire(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration, expires time.Time) (ledger.Log, error)
	Append(ctx context.Context, change *ledger.Change) error
	Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error)
	DeleteLog(ctx context.Context, name string) error
	LogNames(ctx context.Context) ([]string, error)
}

// A Ledger is a store and its keys.
type Ledger struct {
	Store Store
	Vault *vault.Vault
	// Report hears of each item that the work goes on without.
	Report func(error)
}

// Audit returns the audit log's part of the ledger.
func (l *Ledger) Audit() *audit.Ledger { return &audit.Ledger{Records: l.Store, Vault: l.Vault} }

// A Damage is what is wrong with one item. Unlike a failing store, it leaves the others readable.
type Damage struct{ error }

func (d Damage) Unwrap() error { return d.error }

func damagef(format string, args ...any) error { return Damage{fmt.Errorf(format, args...)} }

// IsDamage reports whether err is a Damage.
func IsDamage(err error) bool { return errors.As(err, new(Damage)) }

// about names the item in a store's error.
func about(kind, name string, err error) error {
	if errors.Is(err, ledger.ErrDamaged) {
		return damagef("%s %q: %w", kind, name, err)
	} else if err != nil {
		return fmt.Errorf("%s %q: %w", kind, name, err)
	}
	return nil
}

// each visits the names, and goes on after damage.
func (l *Ledger) each(ctx context.Context, names []string, visit func(name string) error) error {
	for _, name := range names {
		if err := ctx.Err(); err != nil { // Pebble does not look
			return err
		}
		if err := visit(name); IsDamage(err) {
			l.Report(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) eachLog(ctx context.Context, visit func(name string) error) error {
	names, err := l.Store.LogNames(ctx)
	if err != nil {
		return err
	}
	return l.each(ctx, names, visit)
}

func (l *Ledger) eachRecord(ctx context.Context, prefix string, visit func(name string) error) error {
	names, err := l.Store.RecordNames(ctx, prefix)
	if err != nil {
		return err
	}
	return l.each(ctx, names, visit)
}
