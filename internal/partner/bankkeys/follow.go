package bankkeys

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
)

// ErrNoKeySet is for an authentic answer that is not the gateway's key set.
var ErrNoKeySet = errors.New("the gateway publishes no key set")

// An Answer is what came of a signed request for the key set. Nothing in it has been verified.
type Answer struct {
	Authority, AppID string
	RequestDigest    envelope.Digest
	envelope.Response
}

// A voucher is a key whose seal would make a set count.
type voucher struct {
	key  *envelope.PublicKey
	root string
}

// Follow returns the Trust that results from an answer. The seal binds it to one request of
// this app at this authority, so no earlier set, and none for another, can stand in for it.
func (t *Trust) Follow(answer *Answer, now time.Time) (*Trust, error) {
	set, malformed := keyset.Parse(answer.Body)
	var handovers []keyset.Handover
	if malformed == nil {
		handovers = set.Handovers
	}
	head, by, err := answer.sealedByOneOf(t.vouchers(answer.Authority, handovers, now))
	switch {
	case err != nil:
		return nil, err
	case head.Status != 200 || head.Headers[keyset.Header] != keyset.Marker: // a gateway that knows no sets may have asked an upstream
		return nil, ErrNoKeySet
	case malformed != nil:
		return nil, malformed
	case set.IssuedAt.Sub(now) > keyset.Leeway: // it would shut out the sets that follow
		return nil, fmt.Errorf("the key set is dated %s, which is ahead of this machine's clock", set.IssuedAt.Format(time.RFC3339))
	case !slices.ContainsFunc(set.Keys, func(e keyset.Entry) bool {
		return e.Key.ID() == by.key.ID() && !e.Withdrawn && withLeeway(e).Covers(now)
	}):
		return nil, fmt.Errorf("the key set is sealed by key %s, which it does not list as valid", by.key.ID())
	case slices.ContainsFunc(set.Keys, func(e keyset.Entry) bool { return t.postdates(e, set.IssuedAt) }):
		set.IssuedAt = t.issuedAt.Add(time.Millisecond)
	case set.IssuedAt.Before(t.issuedAt): // from a gateway that is still to be reloaded
		return t, nil
	}
	return newTrust(t.pinned, merge(t.notes, t.notesOf(set, by, now)...)), nil
}

// postdates reports whether an entry withdraws a key that a set of a later date has let stand.
// That set may be the thief's, who could otherwise shut the withdrawal out for good.
func (t *Trust) postdates(e keyset.Entry, issued time.Time) bool {
	known := t.byID[e.Key.ID()]
	return e.Withdrawn && known != nil && !known.withdrawn && known.heard.After(issued)
}

// vouchers are the keys that count now, and those that they hand over to. A key that has ended
// hands over nothing, whatever date the handover has, since its thief could write any date.
func (t *Trust) vouchers(authority string, handovers []keyset.Handover, now time.Time) (found []voucher) {
	has := func(id envelope.KeyID) bool {
		return slices.ContainsFunc(found, func(v voucher) bool { return v.key.ID() == id })
	}
	for _, k := range t.keys {
		if k.Covers(now) && !has(k.Key.ID()) {
			found = append(found, voucher{key: k.Key, root: t.byID[k.Key.ID()].root})
		}
	}
	for i := 0; i < len(found); i++ {
		from := found[i]
		for _, h := range handovers {
			if h.From.ID() != from.key.ID() || has(h.To.ID()) || t.Refuses(h.To.ID(), now) {
				continue
			}
			known := t.byID[h.To.ID()]
			if outdated := known != nil && h.SignedAt.Before(known.heard); !outdated && h.Holds(authority, now) {
				found = append(found, voucher{h.To.PublicKey, from.root})
			}
		}
	}
	return found
}

func (a *Answer) sealedByOneOf(vouchers []voucher) (_ *envelope.Head, by voucher, _ error) {
	keys := envelope.NewLiveKeyring(func(id envelope.KeyID) []envelope.TrustedKey {
		at := slices.IndexFunc(vouchers, func(v voucher) bool { return v.key.ID() == id })
		if at < 0 {
			return nil
		}
		by = vouchers[at]
		return []envelope.TrustedKey{{Key: by.key}}
	})
	head, _, err := (&envelope.Verifier{Keys: keys, AppID: a.AppID, RequestDigest: &a.RequestDigest}).Response(&a.Response)
	return head, by, err
}

func withLeeway(e keyset.Entry) envelope.Validity {
	v := e.Validity()
	if !v.NotBefore.IsZero() {
		v.NotBefore = v.NotBefore.Add(-keyset.Leeway)
	}
	if !v.NotAfter.IsZero() {
		v.NotAfter = v.NotAfter.Add(keyset.Leeway)
	}
	return v
}

// notesOf returns what a verified set says, by its entries and by its silence.
func (t *Trust) notesOf(set *keyset.Set, by voucher, now time.Time) (notes []note) {
	said := map[envelope.KeyID]int{}
	add := func(key *envelope.PublicKey, status string, period envelope.Validity) {
		said[key.ID()] = len(notes)
		notes = append(notes, note{key.ID().String(), keyset.Key{PublicKey: key}, status, period.NotBefore, period.NotAfter, set.IssuedAt, by.root})
	}
	lastSeal := now.UTC().Add(keyset.Leeway)
	for _, e := range set.Keys {
		period, known := withLeeway(e), t.byID[e.Key.ID()]
		if e.Withdrawn {
			add(e.Key.PublicKey, withdrawn, envelope.Validity{})
			lastSeal = now.UTC() // what this set leaves out may be the thief's
			continue
		}
		if known != nil {
			period = keepingThePast(period, known.periods(), slices.MinFunc([]time.Time{now.UTC(), set.IssuedAt.Add(keyset.Leeway)}, time.Time.Compare))
		}
		if at, twice := said[e.Key.ID()]; twice && notes[at].Status == listed {
			period = span(period, envelope.Validity{NotBefore: notes[at].NotBefore, NotAfter: notes[at].NotAfter})
		}
		add(e.Key.PublicKey, listed, period)
	}
	// A pinned key that the bank has never named is left alone: the partner may have been given it ahead of time.
	for id, known := range t.byID {
		_, named := said[id]
		wasTheBanks := known.listing != nil || slices.ContainsFunc(set.Handovers, func(h keyset.Handover) bool { return h.From.ID() == id })
		if !named && wasTheBanks && !known.isDropped() {
			add(known.key, dropped, envelope.Validity{NotAfter: lastSeal})
		}
	}
	return notes
}

// keepingThePast widens a period by the time, until then, in which the key has counted already.
// So a bank cannot disown its seals in a partner's evidence by moving a date.
func keepingThePast(period envelope.Validity, counted []envelope.Validity, then time.Time) envelope.Validity {
	for _, past := range counted {
		if past.NotAfter.IsZero() || past.NotAfter.After(then) {
			past.NotAfter = then
		}
		if past.NotBefore.Before(past.NotAfter) {
			period = span(period, past)
		}
	}
	return period
}

func span(a, b envelope.Validity) envelope.Validity {
	if b.NotBefore.Before(a.NotBefore) {
		a.NotBefore = b.NotBefore
	}
	if b.NotAfter.IsZero() || !a.NotAfter.IsZero() && b.NotAfter.After(a.NotAfter) {
		a.NotAfter = b.NotAfter
	}
	return a
}
