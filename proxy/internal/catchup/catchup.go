// Package catchup gives a ledger that was lost, restored or rolled back what the audit log still knows:
// the nonces, idempotency keys, revocations and daily totals without which a call could pass that must not.
//
// It only ever adds refusals. So it may be interrupted and repeated, and no entry can open anything.
package catchup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	// overlap is how far before its head a ledger may lack something, since an export is no snapshot.
	overlap = 5 * time.Minute
	// slack is how much longer than a seal interval the noting of a head may take.
	slack = 5 * time.Second
	// day is how long a charge counts at most.
	day = 24 * time.Hour
	// writers share the store's syncs.
	writers = 128
)

// A Mender brings one ledger up to one audit folder.
type Mender struct {
	Store ledger.Store
	Vault *vault.Vault
	Keys  *idempotency.Keys
	Log   *slog.Logger
	// Window is the clock window, and SealInterval how often a head is noted.
	Window, SealInterval time.Duration

	digests atomic.Pointer[[]uint64]
}

// CatchUp is for audit.Options.
func (m *Mender) CatchUp(ctx context.Context, tails []*audit.Tail) error {
	all, certain := m.newFindings(), false
	var doubtful []nonce
	for _, tail := range tails {
		inDoubt, err := m.examine(ctx, tail)
		if err == nil && tail.Behind {
			certain = certain || tail.Noted()
			err = m.gather(ctx, tail, all)
		} else if err == nil {
			doubtful = append(doubtful, inDoubt...)
			err = m.gatherNonces(ctx, tail, inDoubt, all)
		}
		if err != nil {
			return err
		}
	}
	if err := m.keepDigests(ctx, all.digests); err != nil {
		return err
	}
	if err := m.putBack(ctx, all, certain); err != nil {
		return err
	}
	_, err := each(ctx, doubtful, func(n nonce) (bool, error) { return m.useNonce(ctx, n) })
	return err
}

// examine tells a loss from a crash, which also leaves a short tail. It changes
// nothing in the ledger, and returns the nonces that a crash alone may have lost.
func (m *Mender) examine(ctx context.Context, tail *audit.Tail) (inDoubt []nonce, _ error) {
	if !tail.Noted() {
		return nil, nil
	}
	f := m.newFindings()
	var began time.Time
	err := tail.Read(0, time.Time{}, func(e *audit.Entry) error {
		if began.IsZero() {
			began = e.Time
		}
		if tail.Behind || e.Kind == audit.KindStop || e.Kind == audit.KindIntent && (e.Signed != nil || e.Unsigned != nil) && e.Time.Sub(began) > m.SealInterval+slack {
			tail.Behind = true
			return io.EOF
		}
		f.add(e)
		return nil
	})
	inDoubt = slices.DeleteFunc(slices.Clone(f.nonces), func(n nonce) bool { return !f.inDoubt(n) })
	if f.nonces = slices.DeleteFunc(f.nonces, f.inDoubt); err == nil && !tail.Behind {
		tail.Behind, err = m.lacks(ctx, f)
	}
	return inDoubt, err
}

// lacks looks for the newest nonce, the newest key that must have stayed, and the revocations.
func (m *Mender) lacks(ctx context.Context, f *findings) (bool, error) {
	if len(f.nonces) > 0 {
		if known, err := m.knows(ctx, f.nonces[len(f.nonces)-1]); !known {
			return true, err
		}
	}
	if k := f.settled; k != nil && !m.purged(ctx, f)(k) {
		if record, err := m.Store.Record(ctx, k.record); err != nil || record.Value == nil {
			return true, err
		}
	}
	revoked, _, err := m.revocations(ctx, f.changes)
	return len(revoked) > 0, err
}

// knows asks about so early a time that the store answers without taking the nonce.
func (m *Mender) knows(ctx context.Context, n nonce) (bool, error) {
	err := m.Store.UseNonce(ctx, n.app, n.value, -1)
	if errors.Is(err, ledger.ErrReplayed) || errors.Is(err, ledger.ErrForgotten) {
		return errors.Is(err, ledger.ErrReplayed), nil
	}
	return false, err
}

// gather flags the ledger first, or after an interruption what was put back would hide the rest.
func (m *Mender) gather(ctx context.Context, tail *audit.Tail, all *findings) error {
	if err := tail.Flag(ctx); err != nil {
		return err
	}
	clear(all.open)
	return tail.Read(max(overlap, replayable(m.Window)), all.callsFrom(), all.visitor(ctx))
}

// gatherNonces is for a ledger with a current head, which an export has too, without a single nonce.
func (m *Mender) gatherNonces(ctx context.Context, tail *audit.Tail, inDoubt []nonce, all *findings) error {
	since, before := all.now.Add(-replayable(m.Window)), uint64(math.MaxUint64)
	if len(inDoubt) > 0 {
		before = inDoubt[0].intent
	}
	last, err := tail.LastCall(since, before)
	if last == nil {
		return err
	}
	if newest, readable := nonceOf(last, m.Vault); readable {
		if known, err := m.knows(ctx, newest); known || err != nil {
			return err
		}
	}
	f := m.newFindings()
	err = tail.Read(replayable(m.Window), since, f.visitor(ctx))
	rest := max(0, len(f.nonces)-1)
	all.nonces, all.newest = append(all.nonces, f.nonces[:rest]...), append(all.newest, f.nonces[rest:]...)
	all.digests = append(all.digests, f.digests...)
	return err
}

// putBack alerts if the ledger lacked something, or is certain to have gone back.
func (m *Mender) putBack(ctx context.Context, f *findings, certain bool) error {
	revoked, lifted, err := m.revocations(ctx, f.changes)
	if err == nil && len(revoked) > 0 {
		err = revocation.NewTable(m.Store, m.Vault).Merge(ctx, revoked)
	}
	if err != nil {
		return fmt.Errorf("putting back revocations: %w", err)
	}
	days, err := each(ctx, slices.Collect(maps.Keys(f.totals)), func(name string) (bool, error) {
		return totals.Merge(ctx, totals.Rows{Records: m.Store, Vault: m.Vault}, name, f.totals[name])
	})
	if err != nil {
		return fmt.Errorf("putting back daily totals: %w", err)
	}
	if len(f.keys)+len(f.nonces) > 0 { // which can take a while
		m.Log.Info("comparing the ledger with the audit log", "keys", len(f.keys), "nonces", len(f.nonces)+len(f.newest))
	}
	purged := m.purged(ctx, f)
	keys, err := each(ctx, f.keys, func(k *key) (bool, error) {
		if k.freed || purged(k) || time.Since(k.used) > m.Keys.Retention {
			return false, nil
		}
		return m.Keys.MarkLost(ctx, k.record, k.used)
	})
	if err != nil {
		return fmt.Errorf("putting back idempotency keys: %w", err)
	}
	var nonces int64
	for _, some := range [][]nonce{f.nonces, f.newest} {
		count, err := each(ctx, some, func(n nonce) (bool, error) { return m.useNonce(ctx, n) })
		if nonces += count; err != nil {
			return fmt.Errorf("putting back nonces: %w", err)
		}
	}
	if certain || nonces+keys+days > 0 || len(revoked)+f.unbelieved > 0 {
		m.Log.Error("ALERT: the ledger was behind the audit log, so it was lost or restored; what the log knows was put back", "alert", true,
			"nonces", nonces, "keys", keys, "revocations", len(revoked), "totals", days,
			"lifts_not_repeated", lifted, "unreadable_calls", f.unreadable, "unreadable_changes", f.unbelieved)
	}
	return nil
}

func (m *Mender) useNonce(ctx context.Context, n nonce) (bool, error) {
	err := m.Store.UseNonce(ctx, n.app, n.value, n.timestamp)
	if errors.Is(err, ledger.ErrReplayed) || errors.Is(err, ledger.ErrForgotten) { // a replay is refused as it is
		return false, nil
	}
	return err == nil, err
}

// each counts the items for which put had something to do.
func each[T any](ctx context.Context, items []T, put func(T) (bool, error)) (int64, error) {
	var count atomic.Int64
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(writers)
	for i := 0; i < len(items) && writing.Err() == nil; i++ {
		writes.Go(func() error {
			done, err := put(items[i])
			if done {
				count.Add(1)
			}
			return err
		})
	}
	err := cmp.Or(writes.Wait(), ctx.Err())
	return count.Load(), err
}
