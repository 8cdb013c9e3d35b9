//go:build !amd64 || purego

package lanes

import "crypto/cipher"

func sm3Kernels() []kernel { return nil }

func ownGCM(*[16]byte) cipher.AEAD { return nil }

// EncodeBase64 encodes as many of the first triples of src as it can, which here is none.
func EncodeBase64(_, _ []byte) (triples int) { return 0 }
