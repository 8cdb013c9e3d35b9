package main

import (
	"crypto/subtle"
	"encoding/asn1"
	"iter"
	"math/big"

	"github.com/emmansun/gmsm/sm2"
)

// This is SM2 as GB/T 32918 writes it, in slow affine arithmetic. Only the curve's constants come from gmsm.

var (
	curve     = sm2.P256().Params()
	curveA    = new(big.Int).Sub(curve.P, big.NewInt(3))
	basePoint = &point{curve.Gx, curve.Gy}
	one       = big.NewInt(1)
)

const defaultUserID = "1234567812345678"

func number(data string) *big.Int { return new(big.Int).SetBytes([]byte(data)) }
func padded(n *big.Int) string    { return string(n.FillBytes(make([]byte, 32))) }
func sum(a, b *big.Int) *big.Int  { return new(big.Int).Add(a, b) }
func diff(a, b *big.Int) *big.Int { return new(big.Int).Sub(a, b) }
func prod(a, b *big.Int) *big.Int { return new(big.Int).Mul(a, b) }
func mod(a, m *big.Int) *big.Int  { return new(big.Int).Mod(a, m) }
func quot(a, b, m *big.Int) *big.Int {
	return mod(prod(a, new(big.Int).ModInverse(mod(b, m), m)), m)
}

// A nil *point is the point at infinity.
type point struct{ x, y *big.Int }

func (p *point) bytes() string { return padded(p.x) + padded(p.y) }

// plus is never asked for the sum of opposites.
func (p *point) plus(q *point) *point {
	if p == nil {
		return q
	}
	rise, run := diff(q.y, p.y), diff(q.x, p.x)
	if run.Sign() == 0 {
		rise, run = sum(prod(big.NewInt(3), prod(p.x, p.x)), curveA), sum(p.y, p.y)
	}
	slope := quot(rise, run, curve.P)
	x := mod(diff(prod(slope, slope), sum(p.x, q.x)), curve.P)
	return &point{x, mod(diff(prod(slope, diff(p.x, x)), p.y), curve.P)}
}

func (p *point) times(k *big.Int) (product *point) {
	for bit := range k.BitLen() {
		if k.Bit(bit) == 1 {
			product = product.plus(p)
		}
		p = p.plus(p)
	}
	return product
}

// multiples yields k and kG for each k from a start, to search among.
func multiples(k *big.Int) iter.Seq2[*big.Int, *point] {
	return func(yield func(*big.Int, *point) bool) {
		for p := basePoint.times(k); yield(k, p); {
			k, p = sum(k, one), p.plus(basePoint)
		}
	}
}

// nonces are short, which is quick and makes no difference to a verifier.
func nonces(message string) iter.Seq2[*big.Int, *point] {
	return multiples(sum(number(fixed(message, 2)), one))
}

// A shape says whether a value will do. The nil shape takes any.
type shape func(value string) bool

func (s shape) fits(value string) bool { return s == nil || s(value) }

func zeroAt(i int) shape { return func(value string) bool { return value[i] == 0 } }

type key struct {
	d *big.Int
	*point
}

// newKey returns a key whose X || Y has the shape.
func newKey(label string, want shape) *key {
	for d, p := range multiples(number(fixed(label, 32))) {
		if want.fits(p.bytes()) {
			return &key{d, p}
		}
	}
	panic("unreachable")
}

func (k *key) id() string      { return toHex(hash("\x04" + k.bytes())[:16]) }
func (k *key) public() string  { return "04" + toHex(k.bytes()) }
func (k *key) private() string { return toHex(padded(k.d)) }

func (k *key) z(userID string) string {
	bits := string([]byte{0, byte(8 * len(userID))})
	return hash(bits + userID + padded(curveA) + padded(curve.B) + basePoint.bytes() + k.bytes())
}

// A signing says how a signature departs from the usual.
type signing struct {
	digest func(k *key, message string) string // in place of SM3(Z || message)
	shape  shape
	edit   edit // of r || s
}

func (how signing) sign(k *key, message string) (signature string, steps pairs) {
	z := k.z(defaultUserID)
	e := hash(z + message)
	if how.digest != nil {
		e = how.digest(k, message)
	}
	for nonce, p := range nonces(message) {
		r := mod(sum(number(e), p.x), curve.N)
		s := quot(diff(nonce, prod(r, k.d)), sum(one, k.d), curve.N)
		if signature = padded(r) + padded(s); how.shape.fits(signature) {
			break
		}
	}
	return how.edit.apply(signature), pairs{{"Z", toHex(z)}, {"e", toHex(e)}, {"r", toHex(signature[:32])}, {"s", toHex(signature[32:])}}
}

// wrap returns 04 || C1 || C3 || C2, for the first nonce at which C1 and the shared point, joined, have the shape.
func (k *key) wrap(secret string, want shape) (wrapped string, steps pairs) {
	for nonce, c1 := range nonces(secret) {
		shared := k.times(nonce).bytes()
		if want.fits(c1.bytes() + shared) {
			c2, c3 := make([]byte, len(secret)), hash(shared[:32]+secret+shared[32:])
			subtle.XORBytes(c2, []byte(secret), []byte(hash(shared+"\x00\x00\x00\x01")))
			return "\x04" + c1.bytes() + c3 + string(c2),
				pairs{{"C1", toHex(c1.bytes())}, {"x2 || y2", toHex(shared)}, {"C3", toHex(c3)}, {"C2", toHex(string(c2))}}
		}
	}
	panic("unreachable")
}

type namedSigning struct {
	what string
	signing
}

func withR(r *big.Int) signing {
	return signing{edit: func(rs string) string { return padded(r) + rs[32:] }}
}
func withS(s *big.Int) signing {
	return signing{edit: func(rs string) string { return rs[:32] + padded(s) }}
}

func withUserID(id string) signing {
	return signing{digest: func(k *key, message string) string { return hash(k.z(id) + message) }}
}

// Requests and seals are both tried with each of these.
var (
	goodSignatures = []namedSigning{
		{"a leading zero in r", signing{shape: zeroAt(0)}},
		{"a leading zero in s", signing{shape: zeroAt(32)}},
		{"the top bits of r and s set", signing{shape: func(rs string) bool { return rs[0]&rs[32] >= 0xe0 }}},
		{"a first byte like DER's", signing{shape: func(rs string) bool { return rs[0] == 0x30 }}},
	}
	falseSignatures = []namedSigning{
		{"a changed r", signing{edit: flip(31)}},
		{"a changed s", signing{edit: flip(63)}},
		{"r and s swapped", signing{edit: func(rs string) string { return rs[32:] + rs[:32] }}},
		{"r of zero", withR(new(big.Int))},
		{"s of zero", withS(new(big.Int))},
		{"r equal to n", withR(curve.N)},
		{"s equal to n", withS(curve.N)},
		{"r above n", withR(sum(curve.N, one))},
		{"s above n", withS(sum(curve.N, one))},
		{"r and s that add up to n", signing{edit: func(rs string) string { return rs[:32] + padded(diff(curve.N, number(rs[:32]))) }}},
		{"s negated, as ECDSA allows", signing{edit: func(rs string) string { return rs[:32] + padded(diff(curve.N, number(rs[32:]))) }}},
		{"an empty user ID", withUserID("")},
		{"another user ID", withUserID("ALICE123@YAHOO.COM")},
		{"no Z", signing{digest: func(_ *key, message string) string { return hash(message) }}},
		{"the message hashed twice", signing{digest: func(k *key, message string) string { return hash(k.z(defaultUserID) + hash(message)) }}},
	}
	malformedSignatures = []namedSigning{
		{"DER", signing{edit: func(rs string) string {
			return string(must(asn1.Marshal([]*big.Int{number(rs[:32]), number(rs[32:])})))
		}}},
		{"r not padded", signing{shape: zeroAt(0), edit: func(rs string) string { return rs[1:] }}},
		{"a 65th byte", signing{edit: suffix("\x00")}},
	}
)
