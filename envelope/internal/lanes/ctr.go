package lanes

import (
	"crypto/cipher"

	"github.com/emmansun/gmsm/sm4"
)

// CTR applies SM4-CTR with a zero counter to less than 64 GiB. dst is as long as src.
func CTR(dst, src []byte, key [sm4.BlockSize]byte) {
	if !ownCTR(dst, src, &key) {
		block, _ := sm4.NewCipher(append([]byte(nil), key[:]...)) // the size is right; only the copy escapes
		cipher.NewCTR(block, make([]byte, sm4.BlockSize)).XORKeyStream(dst, src)
	}
}
