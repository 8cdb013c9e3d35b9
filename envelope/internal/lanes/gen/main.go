// Command gen writes the kernels of package lanes. It is a module of its own,
// so that nobody who imports envelope depends on avo.
package main

import (
	"encoding/binary"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

func main() {
	asm.ConstraintExpr("!purego")
	swap := table("byteSwap", 64, func(i byte) byte { return i%16 ^ 3 })

	constants := roundConstants()
	compress("compressAVX512", avx512(), constants, swap)
	compress("compressAVX2", avx2(), constants, swap)

	tables, viaAES := newSM4Tables(swap), aesni()
	counters("countersGFNI", avx512(), 2, gfni(), tables)
	counters("countersAESNI", avx2(), 3, viaAES, tables)
	substitute(viaAES)
	ghash()
	base64()
	asm.Generate()
}

// table declares constant bytes.
func table(name string, size int, at func(i byte) byte) operand.Mem {
	mem, data := asm.GLOBL(name, asm.RODATA|asm.NOPTR), make([]byte, size)
	for i := range data {
		data[i] = at(byte(i))
	}
	for i := 0; i < size; i += 8 {
		asm.DATA(i, operand.U64(binary.LittleEndian.Uint64(data[i:])))
	}
	return mem
}

func repeat(label string, times uint32, body func()) {
	left := asm.GP32()
	asm.MOVL(operand.U32(times), left)
	asm.Label(label)
	body()
	asm.DECL(left)
	asm.JNZ(operand.LabelRef(label))
}
