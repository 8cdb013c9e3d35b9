//go:build !amd64 || purego

package lanes

import "crypto/cipher"

func sm3Kernels() []kernel { return nil }

func ownGCM(*[16]byte) cipher.AEAD { return nil }

func ownCTR(_, _ []byte, _ *[16]byte) bool { return false }

// EncodeBase64 encodes as many of the first triples of src as it can, which here is none.
func EncodeBase64(_, _ []byte) (triples int) { return 0 }
