package envelope

import (
	"crypto/cipher"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

// OwnAssembly names, for people, what this project's own assembly computes in this process
// in place of a library. docs/reviewers/assembly.md says how to turn it off.
func OwnAssembly() []string { return lanes.InUse() }

// NewGCM returns the SM4-GCM that encrypts answers, with a 12-byte nonce and a 16-byte tag.
// It is this project's own where OwnAssembly says so, and otherwise gmsm's.
func NewGCM(key []byte) (cipher.AEAD, error) { return lanes.NewGCM(key) }
