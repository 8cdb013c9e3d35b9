// Package keypub keeps the key set that a gateway publishes, and has each of the bank's keys hand over to the next.
package keypub

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

const (
	// recordName has the format's version.
	recordName = "key-handovers/1"
	// A handover is signed afresh for as long as its key can, so that it lasts longest from the key's end.
	renewAfter    = time.Hour
	lookEvery     = time.Minute
	ledgerTimeout = 5 * time.Second
)

// Keys are the bank's, under one config.
type Keys struct {
	Authorities []string
	Listed      []Key
	Withdrawn   []*envelope.PublicKey
}

// A Key has a Signer unless its time is over.
type Key struct {
	envelope.TrustedKey
	Signer crypto.Signer
}

// Table is where handovers outlast their keys, and reach the other gateways.
type Table = vault.Table[[]keyset.Handover]

// A Publisher is safe for concurrent use.
type Publisher struct {
	table Table
	log   *slog.Logger

	work sync.Mutex // held while signers are used or replaced
	keys Keys

	shown sync.RWMutex // held during a change, so that the set is never behind the key that seals it
	set   keyset.Set   // changed under both locks
}

// New returns a Publisher that has made its first set.
func New(ctx context.Context, table Table, keys Keys, log *slog.Logger) *Publisher {
	p := &Publisher{table: table, log: log}
	_ = p.Change(ctx, func() (Keys, error) { return keys, nil })
	return p
}

// Change publishes the keys that use puts into service, unless it fails.
func (p *Publisher) Change(ctx context.Context, use func() (Keys, error)) error {
	p.work.Lock()
	defer p.work.Unlock()
	p.shown.Lock()
	defer p.shown.Unlock()
	keys, err := use()
	if err != nil {
		return err
	}
	earlier := p.keys
	p.keys, p.set = keys, keyset.Set{Version: keyset.Version, IssuedAt: time.Now().UTC().Truncate(time.Millisecond), Handovers: p.set.Handovers}
	for _, k := range keys.Listed {
		p.set.Keys = append(p.set.Keys, keyset.Entry{Key: keyset.Key{PublicKey: k.Key}, NotBefore: k.NotBefore.UTC(), NotAfter: k.NotAfter.UTC()})
	}
	for _, key := range keys.Withdrawn {
		p.set.Keys = append(p.set.Keys, keyset.Entry{Key: keyset.Key{PublicKey: key}, Withdrawn: true})
	}
	p.set.Handovers = p.handOver(ctx, earlier)
	for _, k := range keys.Listed {
		named := slices.ContainsFunc(p.set.Handovers, func(h keyset.Handover) bool { return h.To.ID() == k.Key.ID() })
		if earlier.Listed != nil && !earlier.lists(k) && k.Signer != nil && !named {
			p.log.Warn("no key has handed over to this one, so partners may have to add it to bank_keys", "key", k.Key.ID())
		}
	}
	return nil
}

// Run renews the handovers, and takes in those of other gateways, until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	for retry.Sleep(ctx, lookEvery) {
		p.work.Lock()
		handovers := p.handOver(ctx, p.keys)
		p.shown.Lock()
		p.set.Handovers = handovers
		p.shown.Unlock()
		p.work.Unlock()
	}
}

// Text returns the set for those who call an authority.
func (p *Publisher) Text(authority string) []byte {
	p.shown.RLock()
	set := p.set
	p.shown.RUnlock()
	set.Handovers = slices.DeleteFunc(slices.Clone(set.Handovers), func(h keyset.Handover) bool { return h.Authority != authority })
	set.Handovers = set.Handovers[:min(len(set.Handovers), keyset.MaxHandovers)]
	text, _ := json.Marshal(set) // its keys and dates were checked when they were read
	return text
}

// handOver returns the handovers to publish. A failure takes none away, and is mended at the next look.
func (p *Publisher) handOver(ctx context.Context, earlier Keys) []keyset.Handover {
	known, failure := p.share(ctx, p.set.Handovers)
	now, fresh := time.Now(), []keyset.Handover(nil)
	for _, from := range p.keys.Listed {
		for _, to := range p.keys.Listed {
			for _, authority := range p.keys.Authorities {
				at := slices.IndexFunc(known, func(h keyset.Handover) bool { return linkOf(h) == link{authority, from.Key.ID(), to.Key.ID()} })
				// Never backwards, or the thief of a retired key could win over partners who have only its successor.
				follows := to.NotBefore.After(from.NotBefore) || to.NotBefore.Equal(from.NotBefore) && (at >= 0 || earlier.lists(from) && !earlier.lists(to))
				current := at >= 0 && known[at].SignedAt.After(p.set.IssuedAt) && now.Sub(known[at].SignedAt) < renewAfter
				if !follows || current || !from.serves(now) || !to.serves(now) || from.Key.ID() == to.Key.ID() {
					continue
				}
				if h, err := keyset.NewHandover(authority, from.Signer, to.TrustedKey, now); err != nil {
					failure = errors.Join(failure, fmt.Errorf("key %s: %w", from.Key.ID(), err))
				} else {
					fresh = append(fresh, h)
				}
			}
		}
	}
	if fresh != nil {
		var err error
		known, err = p.share(ctx, append(fresh, known...))
		failure = errors.Join(failure, err)
	}
	if failure != nil && ctx.Err() == nil {
		p.log.Warn("the handovers between signing keys could not be brought up to date", "error", failure)
	}
	return known
}

// share merges our handovers with the ledger's. If it fails, it still returns ours.
func (p *Publisher) share(ctx context.Context, ours []keyset.Handover) ([]keyset.Handover, error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	merged := p.keys.standing(ours)
	_, err := p.table.Update(ctx, recordName, func(row vault.Row[[]keyset.Handover]) (vault.Row[[]keyset.Handover], error) {
		merged = p.keys.standing(slices.Concat(row.Value, ours))
		if slices.EqualFunc(merged, row.Value, func(a, b keyset.Handover) bool { return slices.Equal(a.Signature, b.Signature) }) {
			return row, nil
		}
		return p.table.Seal(recordName, merged, time.Now().Add(keyset.HandoverLife)), nil
	})
	return merged, err
}

// A link is what a newer handover has in common with the one that it replaces.
type link struct {
	authority string
	from, to  envelope.KeyID
}

func linkOf(h keyset.Handover) link { return link{h.Authority, h.From.ID(), h.To.ID()} }

// standing returns the latest handover of each link, newest first, without those that have expired or lead to a withdrawn key.
func (k Keys) standing(all []keyset.Handover) []keyset.Handover {
	seen := map[link]bool{}
	all = slices.SortedStableFunc(slices.Values(all), func(a, b keyset.Handover) int { return cmp.Compare(b.SignedAt.UnixNano(), a.SignedAt.UnixNano()) })
	return slices.DeleteFunc(all, func(h keyset.Handover) bool {
		replaced := seen[linkOf(h)]
		seen[linkOf(h)] = true
		return replaced || time.Now().After(h.Expires) || slices.ContainsFunc(k.Withdrawn, func(w *envelope.PublicKey) bool { return w.ID() == h.To.ID() })
	})
}

func (k Keys) lists(key Key) bool {
	return slices.ContainsFunc(k.Listed, func(other Key) bool { return other.Key.ID() == key.Key.ID() })
}

func (k Key) serves(now time.Time) bool {
	return k.Signer != nil && (k.NotAfter.IsZero() || now.Before(k.NotAfter))
}
