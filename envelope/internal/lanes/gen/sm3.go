package main

import (
	"math/bits"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A vector holds the same 32-bit word of every lane, so the code follows the
// compression function of GB/T 32905 section 5.3 as if for one message.

// row is the distance in bytes between two words of a lane, in either kernel.
const row = 64

// roundConstants holds T[j] <<< j.
func roundConstants() operand.Mem {
	table := asm.GLOBL("roundConstants", asm.RODATA|asm.NOPTR)
	for j := range 64 {
		t := uint32(0x79cc4519)
		if j >= 16 {
			t = 0x7a879d8a
		}
		asm.DATA(4*j, operand.U32(bits.RotateLeft32(t, j)))
	}
	return table
}

// A kernel emits one compression function. It uses only the sixteen vector
// registers that both instruction sets have; the last is the set's own.
type kernel struct {
	instructionSet
	state    [8]vector   // A to H
	word     operand.Mem // W[j]
	constant operand.Mem // T[j] <<< j
}

func compress(name string, set instructionSet, constants, swap operand.Mem) {
	asm.TEXT(name, asm.NOSPLIT, "func(state *[8][16]uint32, blocks *[16]*byte, words *[69][16]uint32, count int)")
	state := operand.Mem{Base: asm.Load(asm.Param("state"), asm.GP64())}
	blocks := operand.Mem{Base: asm.Load(asm.Param("blocks"), asm.GP64())}
	words := asm.Load(asm.Param("words"), asm.GP64())
	count := asm.Load(asm.Param("count"), asm.GP64())
	k := &kernel{set, [8]vector(set.v), operand.Mem{Base: asm.GP64()}, operand.Mem{Base: asm.GP64()}}

	asm.Comment("Align the 68 words to cache lines, for which there is one to spare.")
	asm.ADDQ(operand.Imm(row-1), words)
	asm.ANDQ(operand.I8(-row), words)
	offset := asm.GP64()
	asm.XORQ(offset, offset)
	for i, v := range k.state {
		k.move(state.Offset(i*row), v)
	}

	asm.Label("block")
	asm.MOVQ(words, k.word.Base)
	k.loadBlocks(blocks, offset, swap)
	asm.MOVQ(words, k.word.Base)
	asm.LEAQ(constants, k.constant.Base)
	repeat("early", 3, func() { k.fourRounds(k.xor3, k.xor3, false) })
	k.fourRounds(k.xor3, k.xor3, true)
	repeat("late", 12, func() { k.fourRounds(k.majority, k.choose, true) })
	for i, v := range k.state {
		k.xor(state.Offset(i*row), v, v)
		k.move(v, state.Offset(i*row))
	}
	asm.DECQ(count)
	asm.JNZ(operand.LabelRef("block"))
	asm.VZEROUPPER()
	asm.RET()
}

// loadBlocks sets W[0..15] from each lane's block at offset, and moves offset on.
func (k *kernel) loadBlocks(blocks operand.Mem, offset reg.Register, swap operand.Mem) {
	in, pairs, pointer := k.v[8:12], k.v[12:16], asm.GP64()
	repeat("load", 4, func() {
		asm.Comment("Each 128 bits of a vector take four words of one lane.")
		for lane := range k.lanes {
			asm.MOVQ(blocks.Offset(8*lane), pointer)
			if from, to := (operand.Mem{Base: pointer, Index: offset, Scale: 1}), in[lane%4]; lane < 4 {
				asm.VMOVDQU(from, to.AsX())
			} else {
				k.insert128(operand.Imm(uint64(lane/4)), from, to, to)
			}
		}
		transpose(in, pairs)
		for i, v := range in {
			asm.VPSHUFB(swap, v, v)
			k.move(v, k.w(i))
		}
		asm.ADDQ(operand.U32(4*row), k.word.Base)
		asm.ADDQ(operand.Imm(16), offset)
	})
}

func (k *kernel) w(j int) operand.Mem { return k.word.Offset(j * row) }

// fourRounds is as many as bring A to H back to their registers.
func (k *kernel) fourRounds(ff, gg boolean, expand bool) {
	for j := range 4 {
		if expand {
			k.expand(j + 4)
		}
		k.round(j, ff, gg)
	}
	asm.ADDQ(operand.U32(4*row), k.word.Base)
	asm.ADDQ(operand.Imm(4*4), k.constant.Base)
}

func (k *kernel) expand(j int) {
	asm.Comment("W[j] = P1(W[j-16] ^ W[j-9] ^ W[j-3]<<<15) ^ W[j-13]<<<7 ^ W[j-6]")
	x, y := k.v[8], k.v[9]
	k.move(k.w(j-3), x)
	k.rotate(15, x, x)
	k.move(k.w(j-9), y)
	k.xor3(k.w(j-16), y, x, x)
	k.permute(x, 15, 23)
	k.move(k.w(j-13), y)
	k.rotate(7, y, y)
	k.xor3(k.w(j-6), y, x, x)
	k.move(x, k.w(j))
}

// round adds whatever depends on E last, because E is the longest chain.
func (k *kernel) round(j int, ff, gg boolean) {
	a, b, c, d, e, f, g, h := k.state[0], k.state[1], k.state[2], k.state[3], k.state[4], k.state[5], k.state[6], k.state[7]
	ss1, ss2, x := k.v[8], k.v[9], k.v[10]

	asm.Comment("SS1 = (A<<<12 + T + E)<<<7; SS2 = SS1 ^ A<<<12")
	k.rotate(12, a, ss2)
	asm.VPBROADCASTD(k.constant.Offset(4*j), ss1)
	asm.VPADDD(ss2, ss1, ss1)
	asm.VPADDD(e, ss1, ss1)
	k.rotate(7, ss1, ss1)
	k.xor(ss1, ss2, ss2)

	asm.Comment("next E = P0(H + W[j] + GG(E, F, G) + SS1)")
	asm.VPADDD(k.w(j), h, h)
	gg(e, f, g, x)
	asm.VPADDD(x, h, h)
	asm.VPADDD(ss1, h, h)
	k.permute(h, 9, 17)

	asm.Comment("next A = D + (W[j] ^ W[j+4]) + FF(A, B, C) + SS2")
	k.move(k.w(j), x)
	k.xor(k.w(j+4), x, x)
	asm.VPADDD(x, d, d)
	ff(a, b, c, x)
	asm.VPADDD(x, d, d)
	asm.VPADDD(ss2, d, d)

	k.rotate(9, b, b)
	k.rotate(19, f, f)
	k.state = [8]vector{d, a, b, c, h, e, f, g}
}

// permute is P0 or P1: x ^= x<<<m ^ x<<<n.
func (k *kernel) permute(x vector, m, n uint64) {
	y, z := k.v[11], k.v[12]
	k.rotate(m, x, y)
	k.rotate(n, x, z)
	k.xor3(z, y, x, x)
}
