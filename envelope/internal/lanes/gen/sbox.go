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

// An sbox substitutes each byte of x, and may use y and z.
type sbox func(x, y, z vector)

// An affine is an affine map of bytes.
type affine func(byte) byte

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

// aroundInversion returns the maps that make an inversion in AES's field SM4's S-box.
func aroundInversion() (before, after affine) {
	var root byte // of SM4's polynomial, x^8 + x^7 + x^6 + x^5 + x^4 + x^2 + 1
	toAES := affine(func(x byte) byte { return combine(x, func(bit int) byte { return power(root, bit) }) })
	for power(root, 8) != toAES(0xf5) {
		root++
	}
	return func(x byte) byte { return toAES(sm4Affine(x)) }, func(x byte) byte { return sm4Affine(toAES.inverse(x)) }
}

func sboxByGFNI() sbox {
	before, after := aroundInversion()
	matrix := func(name string, f affine) operand.Mem {
		return table(name, 8, func(row byte) byte { // byte 7 gives bit 0
			return combine(0xff, func(bit int) byte { return (f(1<<bit) ^ f(0)) >> (7 - row) & 1 << bit })
		})
	}
	first, second := matrix("matrixBefore", before), matrix("matrixAfter", after)
	return func(x, _, _ vector) {
		asm.VGF2P8AFFINEQB_BCST(operand.U8(before(0)), first, x, x)
		asm.VGF2P8AFFINEINVQB_BCST(operand.U8(after(0)), second, x, x)
	}
}

func sboxByAESNI() sbox {
	before, after := aroundInversion()
	nibble := table("nibble", 32, func(byte) byte { return 0x0f })
	unshiftRows := table("unshiftRows", 32, func(i byte) byte { return 13 * i % 16 })
	// byNibbles looks both halves of each byte up in a register.
	byNibbles := func(name string, f affine) sbox {
		halves := table(name, 32, func(i byte) byte {
			if i < 16 {
				return f(i)
			}
			return f(i<<4) ^ f(0)
		})
		return func(x, y, z vector) {
			asm.VPSRLD(operand.Imm(4), x, y)
			for i, half := range []vector{x, y} {
				asm.VPAND(nibble, half, half)
				asm.VBROADCASTI128(halves.Offset(16*i), z)
				asm.VPSHUFB(half, z, half)
			}
			asm.VPXOR(y, x, x)
		}
	}
	first := byNibbles("nibblesBefore", before)
	second := byNibbles("nibblesAfter", func(x byte) byte { return after(aesAffine.inverse(x ^ 0x0f)) })
	return func(x, y, z vector) {
		first(x, y, z)
		asm.VPSHUFB(unshiftRows, x, x)
		asm.VEXTRACTI128(operand.Imm(1), x, y.AsX())
		asm.VAESENCLAST(nibble, x.AsX(), x.AsX()) // any round key will do, as the second map takes it off
		asm.VAESENCLAST(nibble, y.AsX(), y.AsX())
		asm.VINSERTI128(operand.Imm(1), y.AsX(), x, x)
		second(x, y, z)
	}
}
