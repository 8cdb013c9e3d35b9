package assets

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// A Stage is how far a version has come.
type Stage int

// The stages, in order.
const (
	Draft Stage = iota
	Shadow
	Canary
	Production
)

// Stages has their names.
var Stages = []string{"draft", "shadow", "canary", "production"}

func (s Stage) String() string { return Stages[s] }

// MarshalText implements encoding.TextMarshaler.
func (s Stage) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Stage) UnmarshalText(name []byte) error {
	if *s = Stage(slices.Index(Stages, string(name))); *s < 0 {
		return fmt.Errorf("%q is no stage", name)
	}
	return nil
}

// A Status says what new sessions get of an asset in production.
type Status string

// An active asset has none of these.
const (
	Deprecated Status = "deprecated" // it loads by its ID, and is not found
	Inactive   Status = "inactive"
)

// A shelf is one package as it stands. It is stored under its digest and never changed, so a session freezes its manifest by naming some.
type shelf struct {
	Package string           `json:"package"`
	Entries map[string]entry `json:"entries"`
	// Revoked has the time of each revocation, by ID and digest.
	Revoked map[string]time.Time `json:"revoked,omitempty"`

	digest   string
	ids      []string            // sorted
	standing []string            // those of such a kind
	overlays map[string][]string // those that may extend or supersede an asset, by its ID
}

// An entry is one asset.
type entry struct {
	Versions int `json:"versions"`
	// At has the version at each stage, or nil.
	At     [Production + 1]*pack.Header `json:"at"`
	Status Status                       `json:"status,omitempty"`
	// Recalled is what production had, if a revocation has left it empty.
	Recalled *pack.Header `json:"recalled,omitempty"`
	// Told is the latest of its dates of which people have been told.
	Told time.Time `json:"told,omitzero"`
}

func contentKey(v asset.Version) string { return v.ID + " " + v.Digest }

func (s *shelf) isRevoked(v asset.Version) bool {
	_, revoked := s.Revoked[contentKey(v)]
	return revoked
}

func (s *shelf) clone() *shelf {
	c := &shelf{Package: s.Package, Entries: map[string]entry{}, Revoked: map[string]time.Time{}}
	maps.Copy(c.Entries, s.Entries)
	maps.Copy(c.Revoked, s.Revoked)
	return c
}

func (s *shelf) indexed() *shelf {
	s.ids, s.standing, s.overlays = slices.Sorted(maps.Keys(s.Entries)), nil, map[string][]string{}
	for _, id := range s.ids {
		for _, h := range s.Entries[id].At {
			if h == nil {
				continue
			} else if h.Kind.Stands() {
				s.standing = slices.Compact(append(s.standing, id))
			} else if base := cmp.Or(h.Extends, h.Supersedes); base != "" {
				s.overlays[base] = slices.Compact(append(s.overlays[base], id))
			}
		}
	}
	return s
}

// live returns the version in production, unless the asset is inactive.
func (e entry) live() *pack.Header {
	if e.Status == Inactive {
		return nil
	}
	return e.At[Production]
}

// last returns the latest version to be put in production. Its class and its reviewer hold even once it is inactive or revoked.
func (e entry) last() *pack.Header { return cmp.Or(e.At[Production], e.Recalled) }

// onTrial returns the version of a channel's own stage, or else of a later one before production.
func (e entry) onTrial(channel Stage) *pack.Header { return cmp.Or(e.At[channel:Production]...) }

// from returns what a channel has.
func (e entry) from(channel Stage) *pack.Header { return cmp.Or(e.onTrial(channel), e.live()) }

// place puts a version at a stage. It takes the place of all that are not newer at the stages before.
func (e entry) place(h *pack.Header, stage Stage) entry {
	for before, other := range e.At[:stage] {
		if other != nil && other.Number <= h.Number {
			e.At[before] = nil
		}
	}
	if e.At[stage] = h; stage == Production {
		e.Status, e.Told, e.Recalled = "", time.Time{}, nil
	}
	return e
}

// dates are when an asset in production is due for review, expires, and becomes inactive. Each may be zero.
func (e entry) dates(grace time.Duration) (review, expiry, lapse time.Time) {
	if h := e.live(); h != nil && !h.ValidUntil.IsZero() {
		return h.ReviewBy, h.ValidUntil, h.ValidUntil.Add(grace)
	} else if h != nil {
		review = h.ReviewBy
	}
	return review, expiry, lapse
}

// next returns the first of its assets' dates, and the first of which nobody has been told.
func (s *shelf) next(grace time.Duration) (due, tell int64) {
	due, tell = math.MaxInt64>>11, math.MaxInt64>>11
	for _, e := range s.Entries {
		review, expiry, lapse := e.dates(grace)
		for _, date := range []time.Time{review, expiry, lapse} {
			if !date.IsZero() {
				due = min(due, date.UnixMilli())
			}
			if date.After(e.Told) {
				tell = min(tell, date.UnixMilli())
			}
		}
	}
	return due, tell
}
