//go:build !amd64 || purego

package lanes

import "crypto/cipher"

func sm3Kernels() []kernel { return nil }

func ownGCM(*[16]byte) cipher.AEAD { return nil }
