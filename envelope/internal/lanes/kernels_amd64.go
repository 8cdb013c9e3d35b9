//go:build !purego

package lanes

import "golang.org/x/sys/cpu"

//go:generate go run -C gen . -out ../kernels_amd64.s -pkg lanes

func supported() (kernels []kernel) {
	if cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW {
		kernels = append(kernels, kernel{"AVX-512", 16, 2, compressAVX512})
	}
	if cpu.X86.HasAVX2 {
		kernels = append(kernels, kernel{"AVX2", 8, 3, compressAVX2})
	}
	return kernels
}

func compressAVX512(state *[8][16]uint32, blocks *[16]*byte, words *[69][16]uint32, count int)

func compressAVX2(state *[8][16]uint32, blocks *[16]*byte, words *[69][16]uint32, count int)
