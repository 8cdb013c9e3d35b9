// Package keyset is the form in which a bank publishes its signing keys, which the profile's section 10 specifies.
package keyset

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm2"
	"github.com/go-json-experiment/json"

	"github.com/qifeng-gateway/qifeng/envelope"
)

const (
	// Path is where a signed GET finds the set.
	Path = "/.well-known/bank-keys"
	// CheckPath is where it finds a Check, encrypted to the app.
	CheckPath = "/.well-known/bank-check"
	// Header is in the head of both answers. No route lets an upstream set it.
	Header = "bank-gateway"
	// Marker is its value.
	Marker = "1"

	// Version is that of a Set.
	Version = 1
	// Leeway allows for clocks that differ, and for seals in flight.
	Leeway = 5 * time.Minute
)

// These bound a Set's lists, and its text.
const (
	MaxKeys      = 1024
	MaxHandovers = 256
	MaxSize      = 512 << 10
)

// A Set is all that a bank says of its keys.
type Set struct {
	Version int `json:"version"`
	// IssuedAt is when the gateway took up this list of keys.
	IssuedAt  time.Time  `json:"issued_at"`
	Keys      []Entry    `json:"keys"`
	Handovers []Handover `json:"handovers"`
}

// An Entry is a past, present or coming key.
type Entry struct {
	Key       Key       `json:"public_key"`
	NotBefore time.Time `json:"not_before,omitzero"`
	NotAfter  time.Time `json:"not_after,omitzero"`
	// Withdrawn says that the key has leaked, and proves nothing at any date.
	Withdrawn bool `json:"withdrawn,omitzero"`
}

// Validity returns the entry's period.
func (e Entry) Validity() envelope.Validity {
	return envelope.Validity{NotBefore: e.NotBefore, NotAfter: e.NotAfter}
}

// A Check has the IDs of the app's encryption keys whose time is not over.
type Check struct {
	EncryptionKeys []string `json:"encryption_keys"`
}

// Parse reads a Set. It shows nothing about who wrote it.
func Parse(text []byte) (*Set, error) {
	var set Set
	if len(text) > MaxSize {
		return nil, fmt.Errorf("the key set is over %d bytes", MaxSize)
	}
	switch err := json.Unmarshal(text, &set, json.RejectUnknownMembers(true)); {
	case err != nil || set.Version != Version:
		return nil, fmt.Errorf("the key set is malformed, or not of version %d", Version) // err would quote unverified text
	case len(set.Keys) > MaxKeys || len(set.Handovers) > MaxHandovers:
		return nil, fmt.Errorf("the key set has over %d keys or %d handovers", MaxKeys, MaxHandovers)
	case set.IssuedAt.IsZero():
		return nil, errors.New("the key set has no date")
	case slices.ContainsFunc(set.Keys, func(e Entry) bool { return e.Key.PublicKey == nil }):
		return nil, errors.New("an entry of the key set has no key")
	case slices.ContainsFunc(set.Handovers, func(h Handover) bool { return h.From.PublicKey == nil || h.To.PublicKey == nil }):
		return nil, errors.New("a handover in the key set lacks a key")
	}
	return &set, nil
}

// A Key travels as the hex of its uncompressed point.
type Key struct{ *envelope.PublicKey }

// MarshalText writes 130 hex digits.
func (k Key) MarshalText() ([]byte, error) {
	point, err := sm2.PublicKeyToECDH(k.Point())
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%x", point.Bytes()), nil
}

// UnmarshalText takes only a point on the curve.
func (k *Key) UnmarshalText(text []byte) error {
	encoded, err := hex.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	point, err := sm2.NewPublicKey(encoded)
	if err == nil {
		k.PublicKey, err = envelope.NewPublicKey(point)
	}
	return err
}
