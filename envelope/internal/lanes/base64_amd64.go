//go:build !purego

package lanes

import "golang.org/x/sys/cpu"

// EncodeBase64 encodes as many of the first triples of src as it can, and returns how many that is.
//
// The encoder of segmentio/asm mixes SSE and AVX instructions, for which Intel's
// processors stall longer than it takes to encrypt an event.
func EncodeBase64(dst, src []byte) (triples int) {
	const step = 8
	if triples = len(src) / 3; triples < step || !cpu.X86.HasAVX2 {
		return 0
	}
	dst = dst[:4*triples]
	for done := 0; done < triples; {
		done = min(done, triples-step) // the last step may overlap the one before
		steps := min(triples-done, maxRun) / step
		encodeBase64(&dst[4*done], &src[3*done], steps)
		done += steps * step
	}
	return triples
}
