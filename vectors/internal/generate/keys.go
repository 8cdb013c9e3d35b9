package main

import (
	"math/big"

	"github.com/qifeng-gateway/qifeng/vectors/internal/format"
)

var (
	bankKey       = newKey("bank", nil)
	nextBankKey   = newKey("next bank", nil)
	partnerKey    = newKey("partner", nil)
	decryptionKey = newKey("partner's encryption", nil)
	strangerKey   = newKey("stranger", nil)

	oddKeys = []struct {
		what string
		*key
	}{
		{"a leading zero in X", newKey("short X", zeroAt(0))},
		{"a leading zero in Y", newKey("short Y", zeroAt(32))},
		{"a leading zero in the scalar", keyOf(number(fixed("short scalar", 31)))},
	}
)

func keyOf(d *big.Int) *key { return &key{d, basePoint.times(d)} }

// valid trusts the key for a period. Zero leaves an end open.
func (k *key) valid(from, until int64) []format.Key {
	return []format.Key{{PublicKey: k.public(), NotBefore: from, NotAfter: until}}
}

func (s *set) keys() {
	s.group("key", "The first 16 bytes of SM3(", "X and Y left-padded to 32 bytes")
	keyID := func(k *key) vector {
		return newVector("key_id", input{PublicKey: k.public()}, answer{KeyID: k.id()}, pairs{{"SM3", toHex(hash("\x04" + k.bytes()))}})
	}
	s.add("An ordinary key", keyID(bankKey))
	s.add("The base point", keyID(keyOf(one)))
	for _, odd := range oddKeys[:2] {
		s.add("A key with "+odd.what, keyID(odd.key))
	}

	zero := new(big.Int)
	atZero := &point{zero, new(big.Int).ModSqrt(curve.B, curve.P)}
	s.add("A point whose X is zero", keyID(&key{point: atZero}))
	for _, bad := range []struct{ what, encoded string }{
		{"A point off the curve", "\x04" + flip(-1)(bankKey.bytes())},
		{"A point of zeros", "\x04" + (&point{zero, zero}).bytes()},
		{"X and Y swapped", "\x04" + (&point{bankKey.y, bankKey.x}).bytes()},
		{"An X that is on the curve only once reduced", "\x04" + (&point{curve.P, atZero.y}).bytes()},
		{"An X that is not padded", "\x04" + oddKeys[0].bytes()[1:]},
	} {
		s.add(bad.what, refused(newVector("key_id", input{PublicKey: toHex(bad.encoded)}, answer{}, nil), "bad_key"))
	}
}
