package lanes

import (
	"crypto/cipher"

	"github.com/emmansun/gmsm/sm4"
)

// NewGCM returns SM4-GCM with a 12-byte nonce and a 16-byte tag.
func NewGCM(key []byte) (cipher.AEAD, error) {
	if len(key) == sm4.BlockSize {
		if aead := ownGCM((*[sm4.BlockSize]byte)(key)); aead != nil {
			return aead, nil
		}
	}
	block, err := sm4.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}
