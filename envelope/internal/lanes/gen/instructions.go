package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type vector = reg.VecPhysical

// A boolean sets dst to a bitwise function of x, y and z.
type boolean func(x operand.Op, y, z, dst vector)

// An instructionSet is all that differs between the kernels. As in Go's
// assembly, the destination comes last.
type instructionSet struct {
	lanes                  int
	v                      []vector
	move, xor, insert128   func(...operand.Op)
	rotate                 func(left uint64, x, dst vector)
	xor3, majority, choose boolean // only xor3 may have dst in z
}

func avx512() instructionSet {
	// Bit 4z+2y+x of the table is the function's value.
	ternary := func(table uint64) boolean {
		return func(x operand.Op, y, z, dst vector) {
			if z != dst {
				asm.VMOVDQA32(z, dst)
			}
			asm.VPTERNLOGD(operand.Imm(table), x, y, dst)
		}
	}
	return instructionSet{
		lanes: 16,
		v: []vector{
			reg.Z0, reg.Z1, reg.Z2, reg.Z3, reg.Z4, reg.Z5, reg.Z6, reg.Z7,
			reg.Z8, reg.Z9, reg.Z10, reg.Z11, reg.Z12, reg.Z13, reg.Z14, reg.Z15,
		},
		move:      asm.VMOVDQU32,
		xor:       asm.VPXORD,
		insert128: asm.VINSERTI32X4,
		rotate:    func(left uint64, x, dst vector) { asm.VPROLD(operand.Imm(left), x, dst) },
		xor3:      ternary(0b10010110),
		majority:  ternary(0b11101000),
		choose:    ternary(0b11011000),
	}
}

func avx2() instructionSet {
	spare := reg.Y15
	return instructionSet{
		lanes: 8,
		v: []vector{
			reg.Y0, reg.Y1, reg.Y2, reg.Y3, reg.Y4, reg.Y5, reg.Y6, reg.Y7,
			reg.Y8, reg.Y9, reg.Y10, reg.Y11, reg.Y12, reg.Y13, reg.Y14, reg.Y15,
		},
		move:      func(o ...operand.Op) { asm.VMOVDQU(o[0], o[1]) },
		xor:       func(o ...operand.Op) { asm.VPXOR(o[0], o[1], o[2]) },
		insert128: func(o ...operand.Op) { asm.VINSERTI128(o[0], o[1], o[2], o[3]) },
		rotate: func(left uint64, x, dst vector) {
			asm.VPSRLD(operand.Imm(32-left), x, spare)
			asm.VPSLLD(operand.Imm(left), x, dst)
			asm.VPOR(spare, dst, dst)
		},
		xor3: func(x operand.Op, y, z, dst vector) {
			asm.VPXOR(y, z, dst)
			asm.VPXOR(x, dst, dst)
		},
		majority: func(x operand.Op, y, z, dst vector) { // x&(y|z) | y&z
			asm.VPOR(y, z, dst)
			asm.VPAND(y, z, spare)
			asm.VPAND(x, dst, dst)
			asm.VPOR(spare, dst, dst)
		},
		choose: func(x operand.Op, y, z, dst vector) { // x&(y^z) ^ z
			asm.VPXOR(y, z, dst)
			asm.VPAND(x, dst, dst)
			asm.VPXOR(z, dst, dst)
		},
	}
}

// transpose turns four vectors four by four words, in each 128 bits.
func transpose(v, spare []vector) {
	asm.Comment("Transpose four by four.")
	for i := range 2 {
		asm.VPUNPCKLDQ(v[2*i+1], v[2*i], spare[i])
		asm.VPUNPCKHDQ(v[2*i+1], v[2*i], spare[2+i])
	}
	for i := range 2 {
		asm.VPUNPCKLQDQ(spare[2*i+1], spare[2*i], v[2*i])
		asm.VPUNPCKHQDQ(spare[2*i+1], spare[2*i], v[2*i+1])
	}
}
