// Package bankkeys is what a partner knows of its bank's keys: those that it pinned, and what the bank's key sets have said since.
package bankkeys

import (
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
)

// What a set can say of a key.
const (
	listed    = "listed"    // it counts in this period
	dropped   = "dropped"   // the set leaves it out, so it counts only until NotAfter
	withdrawn = "withdrawn" // it counts at no date, whatever any set says later
)

// A note is what one set said of one key. It stands on the pinned key from which trust in that set
// came, so a partner who takes a leaked key out of its config is also rid of all that the thief said.
type note struct {
	ID        string     `json:"key_id"` // for people
	Key       keyset.Key `json:"public_key"`
	Status    string     `json:"status"`
	NotBefore time.Time  `json:"not_before,omitzero"`
	NotAfter  time.Time  `json:"not_after,omitzero"`
	IssuedAt  time.Time  `json:"issued_at"`
	Root      string     `json:"pinned_key_id"`
}

// merge keeps the latest note of each key, status and root, and loses no other.
func merge(notes []note, more ...note) []note {
	notes = slices.Clone(notes)
	for _, n := range more {
		same := slices.IndexFunc(notes, func(old note) bool { return old.ID == n.ID && old.Status == n.Status && old.Root == n.Root })
		if same < 0 {
			notes = append(notes, n)
		} else if !n.IssuedAt.Before(notes[same].IssuedAt) {
			notes[same] = n
		}
	}
	return notes
}

// A standing is what the pins and the notes come to, for one key.
type standing struct {
	key       *envelope.PublicKey
	root      string
	pins      []envelope.Validity
	listing   *note // the latest, or nil
	drop      *note // likewise
	withdrawn bool
	heard     time.Time // the date of the latest note
}

// periods are those in which the key counts. No set widens a pinned one.
func (s *standing) periods() []envelope.Validity {
	if s.withdrawn || s.pins == nil && s.listing == nil {
		return nil
	}
	periods := slices.Clone(s.pins)
	if periods == nil {
		periods = []envelope.Validity{{}}
	}
	for i := range periods {
		if s.listing != nil {
			narrow(&periods[i], s.listing)
		}
		if s.isDropped() {
			narrow(&periods[i], s.drop)
		}
	}
	return periods
}

func (s *standing) isDropped() bool {
	return s.drop != nil && (s.listing == nil || s.drop.IssuedAt.After(s.listing.IssuedAt))
}

func narrow(period *envelope.Validity, to *note) {
	if to.NotBefore.After(period.NotBefore) {
		period.NotBefore = to.NotBefore
	}
	if !to.NotAfter.IsZero() && (period.NotAfter.IsZero() || to.NotAfter.Before(period.NotAfter)) {
		period.NotAfter = to.NotAfter
	}
}

// A Trust is the keys that count, at one moment. It never changes.
type Trust struct {
	pinned []envelope.TrustedKey
	notes  []note

	byID     map[envelope.KeyID]*standing
	keys     []envelope.TrustedKey
	issuedAt time.Time // of the latest set
}

func newTrust(pinned []envelope.TrustedKey, notes []note) *Trust {
	t := &Trust{pinned: pinned, notes: notes, byID: map[envelope.KeyID]*standing{}}
	var order []*standing
	of := func(key *envelope.PublicKey) *standing {
		if t.byID[key.ID()] == nil {
			t.byID[key.ID()] = &standing{key: key}
			order = append(order, t.byID[key.ID()])
		}
		return t.byID[key.ID()]
	}
	roots := map[string]bool{}
	for _, pin := range pinned {
		s := of(pin.Key)
		s.pins, s.root = append(s.pins, pin.Validity), pin.Key.ID().String()
		roots[s.root] = true
	}
	for _, n := range slices.SortedStableFunc(slices.Values(notes), func(a, b note) int { return a.IssuedAt.Compare(b.IssuedAt) }) {
		if !roots[n.Root] {
			continue
		}
		s := of(n.Key.PublicKey)
		switch s.heard, t.issuedAt = n.IssuedAt, n.IssuedAt; n.Status {
		case listed:
			if s.listing = &n; s.pins == nil {
				s.root = n.Root
			}
		case dropped:
			s.drop = &n
		default:
			s.withdrawn = true
		}
	}
	for _, s := range order {
		for _, period := range s.periods() {
			t.keys = append(t.keys, envelope.TrustedKey{Key: s.key, Validity: period})
		}
	}
	return t
}

// Keys returns the past, present and coming keys, each with its period. Callers must not change them.
func (t *Trust) Keys() []envelope.TrustedKey { return t.keys }

// Covers reports whether a key counts at that time.
func (t *Trust) Covers(id envelope.KeyID, at time.Time) bool {
	return slices.ContainsFunc(t.keys, func(k envelope.TrustedKey) bool { return k.Key.ID() == id && k.Covers(at) })
}

// Refuses reports whether a key is beyond any set's help: it is withdrawn, or outside its pinned period.
func (t *Trust) Refuses(id envelope.KeyID, at time.Time) bool {
	s := t.byID[id]
	return s != nil && (s.withdrawn || s.pins != nil && !slices.ContainsFunc(s.pins, func(p envelope.Validity) bool { return p.Covers(at) }))
}
