package main

import (
	"fmt"
	"math/bits"
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// sm4Tables are shuffles of the bytes in each word.
type sm4Tables struct {
	swap   operand.Mem
	rotate map[byte]operand.Mem // to the left, by bits
}

func newSM4Tables(swap operand.Mem) sm4Tables {
	t := sm4Tables{swap, map[byte]operand.Mem{}}
	for _, left := range []byte{8, 16, 24} {
		t.rotate[left] = table(fmt.Sprint("rotate", left), 64, func(i byte) byte { return i&12 | (i-left/8)&3 })
	}
	return t
}

// counters emits SM4 (GB/T 32907 section 7.1) on consecutive counter blocks. Four vectors
// hold the four words of a group of blocks, and several groups hide each other's latency.
//
// Both affine maps are taken off a round's path. The state and the round keys are held with the first
// one applied. The second merges with L, which for maps F and G of each byte is
//
//	L(t) = F(t) ^ G(t)<<<8 ^ G(t)<<<16 ^ (F(t)^G(t))<<<24, with F(b) = b ^ b<<2 and G(b) = b<<<2.
func counters(name string, set instructionSet, count int, bytes byteSet, tables sm4Tables) {
	enter, leave := bytes.apply("enter", before.linear), bytes.apply("leave", affine(before.linear).inverse)
	invert := bytes.invert("round",
		func(b byte) byte { return before.linear(after(b) ^ after(b)<<2) },
		func(b byte) byte { return before.linear(bits.RotateLeft8(after(b), 2)) })
	// Each lane gets the block that the final transposition puts in its place.
	order := table(name+"Order", count*set.lanes, func(i byte) byte {
		lanes := byte(set.lanes)
		return i - i%lanes + i%4*(lanes/4) + i%lanes/4
	})

	asm.TEXT(name, asm.NOSPLIT, "func(stream *[512]byte, roundKeys *[32]uint32, nonce *[12]byte, first uint32)")
	stream := operand.Mem{Base: asm.Load(asm.Param("stream"), asm.GP64())}
	roundKey := operand.Mem{Base: asm.Load(asm.Param("roundKeys"), asm.GP64())}
	nonce := operand.Mem{Base: asm.Load(asm.Param("nonce"), asm.GP64())}
	groups, spare := slices.Collect(slices.Chunk(set.v[:4*count], 4)), set.v[12:]
	t, u, f, g := spare[0], spare[1], spare[2], spare[3]

	for i, word := range groups[0][:3] {
		asm.VPBROADCASTD(nonce.Offset(4*i), word)
		asm.VPSHUFB(tables.swap, word, word)
		enter(word, u, f)
		for _, x := range groups[1:] {
			set.move(word, x[i])
		}
	}
	asm.VMOVD(asm.Load(asm.Param("first"), asm.GP32()), t.AsX())
	asm.VPBROADCASTD(t.AsX(), t)
	for i, x := range groups {
		asm.VPMOVZXBD(order.Offset(i*set.lanes), x[3])
		asm.VPADDD(t, x[3], x[3])
		enter(x[3], u, f)
	}
	repeat("rounds", 32, func() {
		for _, x := range groups {
			asm.Comment("X4 = X0 ^ L(S(X1 ^ X2 ^ X3 ^ rk))")
			asm.VPBROADCASTD(roundKey, t)
			set.xor3(x[2], x[1], t, t)
			set.xor(x[3], t, t)
			invert(t, u, f, g)
			asm.VPSHUFB(tables.rotate[8], g, t)
			asm.VPSHUFB(tables.rotate[16], g, u)
			set.xor(f, g, g)
			asm.VPSHUFB(tables.rotate[24], g, g)
			set.xor3(t, x[0], f, f)
			for i := range 3 {
				set.move(x[i+1], x[i])
			}
			set.xor3(g, u, f, x[3])
		}
		asm.ADDQ(operand.Imm(4), roundKey.Base)
	})
	vectorAt := func(i int) operand.Mem { return stream.Offset(i * 4 * set.lanes) }
	for i, word := range set.v[:4*count] {
		set.move(word, vectorAt(i^3)) // the cipher ends by reversing the words
	}
	repeat("blocks", uint32(count), func() {
		for i, word := range groups[0] {
			set.move(vectorAt(i), word)
		}
		transpose(groups[0], spare)
		for i, v := range groups[0] {
			leave(v, u, f)
			asm.VPSHUFB(tables.swap, v, v)
			set.move(v, vectorAt(i))
		}
		asm.ADDQ(operand.U32(vectorAt(4).Disp), stream.Base)
	})
	asm.VZEROUPPER()
	asm.RET()
}

// substitute is for the key schedule.
func substitute(bytes byteSet) {
	enter, invert := bytes.apply("key", before), bytes.invert("key", after, after)
	asm.TEXT("substitute", asm.NOSPLIT, "func(word uint32) (entered, substituted uint32)")
	word := asm.Load(asm.Param("word"), asm.GP32())
	asm.VMOVD(word, reg.X0)
	enter(reg.Y0, reg.Y1, reg.Y2)
	asm.VMOVD(reg.X0, word)
	asm.Store(word, asm.Return("entered"))
	invert(reg.Y0, reg.Y1, reg.Y2, reg.Y3)
	asm.VMOVD(reg.X2, word)
	asm.Store(word, asm.Return("substituted"))
	asm.VZEROUPPER()
	asm.RET()
}

// ghash multiplies up to eight blocks by falling powers of the key, and reduces their sum once.
func ghash() {
	reverse := table("reverse", 16, func(i byte) byte { return 15 - i })
	polynomial := asm.GLOBL("polynomial", asm.RODATA|asm.NOPTR)
	asm.DATA(0, operand.U64(0xc2<<56))
	asm.DATA(8, operand.U64(0))

	asm.TEXT("ghash", asm.NOSPLIT, "func(sum *[2]uint64, powers *[8][2]uint64, blocks *byte, count int)")
	result := operand.Mem{Base: asm.Load(asm.Param("sum"), asm.GP64())}
	powers := asm.Load(asm.Param("powers"), asm.GP64())
	block := operand.Mem{Base: asm.Load(asm.Param("blocks"), asm.GP64())}
	left := asm.Load(asm.Param("count"), asm.GP64())
	sum, x, power, product, low, middle, high := reg.X0, reg.X1, reg.X2, reg.X3, reg.X4, reg.X5, reg.X6
	asm.VMOVDQU(result, sum)

	asm.Label("group")
	back := asm.GP64() // how far the next power lies before the end of them
	asm.MOVQ(operand.U32(8), back)
	asm.CMPQ(left, back)
	asm.CMOVQLT(left, back)
	asm.SUBQ(back, left)
	asm.IMUL3Q(operand.I8(-16), back, back)
	for _, v := range []vector{low, middle, high} {
		asm.VPXOR(v, v, v)
	}

	asm.Label("block")
	asm.VMOVDQU(block, x)
	asm.VPSHUFB(reverse, x, x)
	asm.Comment("The sum so far joins the group's first block.")
	asm.VPXOR(sum, x, x)
	asm.VPXOR(sum, sum, sum)
	asm.VMOVDQU(operand.Mem{Base: powers, Index: back, Scale: 1, Disp: 8 * 16}, power)
	for i, part := range []vector{low, middle, middle, high} {
		asm.VPCLMULQDQ(operand.Imm(uint64(i/2<<4|i%2)), power, x, product)
		asm.VPXOR(product, part, part)
	}
	asm.ADDQ(operand.Imm(16), block.Base)
	asm.ADDQ(operand.Imm(16), back)
	asm.JNZ(operand.LabelRef("block"))

	asm.Comment("Montgomery reduction: fold the lowest 64 bits upwards, twice.")
	for _, fold := range [][2]vector{{low, middle}, {middle, high}} {
		from, to := fold[0], fold[1]
		asm.VPCLMULQDQ(operand.Imm(0), polynomial, from, product)
		asm.VPSHUFD(operand.Imm(0b01001110), from, from)
		asm.VPXOR(from, to, to)
		asm.VPXOR(product, to, to)
	}
	asm.VMOVDQA(high, sum)
	asm.TESTQ(left, left)
	asm.JNZ(operand.LabelRef("group"))
	asm.VMOVDQU(sum, result)
	asm.RET()
}
