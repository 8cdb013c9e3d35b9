package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// base64 turns 24 bytes into 32 characters at each step, by Muła and Lemire's method.
func base64() {
	repeated := func(name string, pattern ...byte) operand.Mem {
		return table(name, 32, func(i byte) byte { return pattern[int(i)%len(pattern)] })
	}
	// Each word gets bytes 1, 0, 2 and 1 of a triple. The upper half is loaded four bytes early.
	spread := table("spread", 32, func(i byte) byte { return i%16/4*3 + i/16*4 + []byte{1, 0, 2, 1}[i%4] })
	evenBits, evenShifts := repeated("evenBits", 0x00, 0xfc, 0xc0, 0x0f), repeated("evenShifts", 0x40, 0, 0, 0x04)
	oddBits, oddShifts := repeated("oddBits", 0xf0, 0x03, 0x3f, 0x00), repeated("oddShifts", 0x10, 0, 0, 0x01)
	lastUpper, lastLower := repeated("lastUpper", 25), repeated("lastLower", 51)
	// What to add for upper case, lower case, each digit and the two signs.
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	offsets := table("offsets", 32, func(i byte) byte {
		if i %= 16; i == 0 || i > 13 {
			return alphabet[0]
		}
		return alphabet[50+i] - (50 + i)
	})

	asm.TEXT("encodeBase64", asm.NOSPLIT, "func(dst, src *byte, steps int)")
	dst := operand.Mem{Base: asm.Load(asm.Param("dst"), asm.GP64())}
	src := operand.Mem{Base: asm.Load(asm.Param("src"), asm.GP64())}
	steps := asm.Load(asm.Param("steps"), asm.GP64())
	x, y, z, offset := reg.Y0, reg.Y1, reg.Y2, reg.Y3
	asm.VMOVDQU(offsets, offset)

	asm.Label("step")
	asm.VMOVDQU(src, x.AsX())
	asm.VINSERTI128(operand.Imm(1), src.Offset(8), x, x)
	asm.VPSHUFB(spread, x, x)
	asm.Comment("Multiplications shift each six bits into a byte of their own.")
	asm.VPAND(evenBits, x, y)
	asm.VPMULHUW(evenShifts, y, y)
	asm.VPAND(oddBits, x, x)
	asm.VPMULLW(oddShifts, x, x)
	asm.VPOR(y, x, x)
	asm.Comment("Their range says what to add.")
	asm.VPSUBUSB(lastLower, x, y)
	asm.VPCMPGTB(lastUpper, x, z)
	asm.VPSUBB(z, y, y)
	asm.VPSHUFB(y, offset, y)
	asm.VPADDB(y, x, x)
	asm.VMOVDQU(x, dst)
	asm.ADDQ(operand.Imm(24), src.Base)
	asm.ADDQ(operand.Imm(32), dst.Base)
	asm.DECQ(steps)
	asm.JNZ(operand.LabelRef("step"))
	asm.VZEROUPPER()
	asm.RET()
}
