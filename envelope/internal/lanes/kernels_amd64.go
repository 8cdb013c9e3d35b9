//go:build !purego

package lanes

import "golang.org/x/sys/cpu"

//go:generate go run -C gen . -out ../kernels_amd64.s -pkg lanes

var hasAVX512 = cpu.X86.HasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW

func sm3Kernels() (kernels []kernel) {
	if hasAVX512 {
		kernels = append(kernels, kernel{"AVX-512", 16, 3, compressAVX512})
	}
	if cpu.X86.HasAVX2 {
		kernels = append(kernels, kernel{"AVX2", 8, 3, compressAVX2})
	}
	return kernels
}

// sm4Kernels are those that this processor can run, best first.
var sm4Kernels = func() []sm4Kernel {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasAES || !cpu.X86.HasPCLMULQDQ:
		return nil
	case hasAVX512 && cpu.X86.HasAVX512GFNI:
		return []sm4Kernel{withGFNI, withAESNI}
	}
	return []sm4Kernel{withAESNI}
}()

func compressAVX512(state *[8][16]uint32, blocks *[16]*byte, words *[69][16]uint32, count int)

func compressAVX2(state *[8][16]uint32, blocks *[16]*byte, words *[69][16]uint32, count int)

//go:noescape
func countersGFNI(stream *keystream, roundKeys *[32]uint32, nonce *[12]byte, first uint32)

//go:noescape
func countersAESNI(stream *keystream, roundKeys *[32]uint32, nonce *[12]byte, first uint32)

// substitute puts each byte through the first affine map of SM4's S-box, and through all of it.
func substitute(word uint32) (entered, substituted uint32)

// ghash adds count blocks, at least one, to sum.
//
//go:noescape
func ghash(sum *element, powers *[8]element, blocks *byte, count int)

// encodeBase64 takes at least one step of 24 bytes.
//
//go:noescape
func encodeBase64(dst, src *byte, steps int)
