package main

import (
	"math/bits"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// SM4's S-box is an inversion in a field of 256 elements, between two affine
// maps. So is AES's, and the two fields are isomorphic. So the processor's AES
// or GFNI instructions compute it, between other affine maps, with no table in memory
// that a secret would index.

// An affine is an affine map of bytes.
type affine func(byte) byte

func (f affine) linear(x byte) byte { return f(x) ^ f(0) }

func (f affine) inverse(y byte) (x byte) {
	for f(x) != y {
		x++
	}
	return x
}

// circulant adds up the rotations whose bits are set, and a constant.
func circulant(rotations, constant byte) affine {
	return func(x byte) byte {
		return constant ^ combine(rotations, func(i int) byte { return bits.RotateLeft8(x, i) })
	}
}

// combine adds up a term for each set bit of x.
func combine(x byte, term func(bit int) byte) (sum byte) {
	for bit := range 8 {
		sum ^= x >> bit & 1 * term(bit)
	}
	return sum
}

var sm4Affine, aesAffine = circulant(0xcb, 0xd3), circulant(0x1f, 0x63)

// multiply and power are in AES's field.
func multiply(x, y byte) byte {
	return combine(x, func(bit int) byte {
		term := y
		for range bit {
			term = term<<1 ^ term>>7*0x1b
		}
		return term
	})
}

func power(x byte, n int) byte {
	if n == 0 {
		return 1
	}
	return multiply(x, power(x, n-1))
}

// Between these two, an inversion in AES's field is SM4's S-box.
var before, after = aroundInversion()

func aroundInversion() (affine, affine) {
	var root byte // of SM4's polynomial, x^8 + x^7 + x^6 + x^5 + x^4 + x^2 + 1
	toAES := affine(func(x byte) byte { return combine(x, func(bit int) byte { return power(root, bit) }) })
	for power(root, 8) != toAES(0xf5) {
		root++
	}
	return func(x byte) byte { return toAES(sm4Affine(x)) }, func(x byte) byte { return sm4Affine(toAES.inverse(x)) }
}

// A byteSet is how an instruction set works on each byte of a vector. Its functions
// declare their tables, and return what emits the instructions. Those may use all of w.
type byteSet struct {
	// apply maps w[0].
	apply func(name string, f affine) emitter
	// invert sets w[2] to f, and w[3] to g, of the inverse of w[0].
	invert func(name string, f, g affine) emitter
}

type emitter func(w ...vector)

func gfni() byteSet {
	matrix := func(name string, f affine) operand.Mem {
		return table(name, 8, func(row byte) byte { // byte 7 gives bit 0
			return combine(0xff, func(bit int) byte { return f.linear(1<<bit) >> (7 - row) & 1 << bit })
		})
	}
	return byteSet{
		apply: func(name string, f affine) emitter {
			m := matrix(name+"Matrix", f)
			return func(w ...vector) { asm.VGF2P8AFFINEQB_BCST(operand.U8(f(0)), m, w[0], w[0]) }
		},
		invert: func(name string, f, g affine) emitter {
			m, n := matrix(name+"MatrixF", f), matrix(name+"MatrixG", g)
			return func(w ...vector) {
				asm.VGF2P8AFFINEINVQB_BCST(operand.U8(g(0)), n, w[0], w[3])
				asm.VGF2P8AFFINEINVQB_BCST(operand.U8(f(0)), m, w[0], w[2])
			}
		},
	}
}

// aesni maps a byte by looking both its halves up in a register.
func aesni() byteSet {
	nibble := table("nibble", 32, func(byte) byte { return 0x0f })
	unshiftRows := table("unshiftRows", 32, func(i byte) byte { return 13 * i % 16 })
	halves := func(name string, f affine) operand.Mem {
		return table(name, 32, func(i byte) byte {
			if i < 16 {
				return f(i)
			}
			return f.linear(i << 4)
		})
	}
	split := func(low, high vector) {
		asm.VPSRLD(operand.Imm(4), low, high)
		asm.VPAND(nibble, low, low)
		asm.VPAND(nibble, high, high)
	}
	lookUp := func(half operand.Mem, index, dst vector) {
		asm.VBROADCASTI128(half, dst)
		asm.VPSHUFB(index, dst, dst)
	}
	// AESENCLAST follows the inversion with AES's own map, and adds a round key, for which any will do.
	undoAES := func(f affine) affine { return func(x byte) byte { return f(aesAffine.inverse(x ^ 0x0f)) } }
	return byteSet{
		apply: func(name string, f affine) emitter {
			m := halves(name+"Halves", f)
			return func(w ...vector) {
				split(w[0], w[1])
				lookUp(m, w[0], w[2])
				lookUp(m.Offset(16), w[1], w[0])
				asm.VPXOR(w[2], w[0], w[0])
			}
		},
		invert: func(name string, f, g affine) emitter {
			tables := []operand.Mem{halves(name+"HalvesF", undoAES(f)), halves(name+"HalvesG", undoAES(g))}
			return func(w ...vector) {
				x, y := w[0], w[1]
				asm.VPSHUFB(unshiftRows, x, x)
				asm.VEXTRACTI128(operand.Imm(1), x, y.AsX())
				asm.VAESENCLAST(nibble, x.AsX(), x.AsX())
				asm.VAESENCLAST(nibble, y.AsX(), y.AsX())
				asm.VINSERTI128(operand.Imm(1), y.AsX(), x, x)
				split(x, y)
				for i, m := range tables {
					lookUp(m, x, w[2+i])
				}
				for i, m := range tables {
					lookUp(m.Offset(16), y, x)
					asm.VPXOR(x, w[2+i], w[2+i])
				}
			}
		},
	}
}
