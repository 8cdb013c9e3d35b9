package envelope

import (
	"crypto"
	"io"
	"strings"
)

// Decrypters are a partner's encryption keys during a rotation. There must be at
// least one. A Verifier uses the one that an answer names, and anything else the first.
type Decrypters []crypto.Decrypter

// Public returns the first key's.
func (d Decrypters) Public() crypto.PublicKey { return d[0].Public() }

// Decrypt uses the first key.
func (d Decrypters) Decrypt(random io.Reader, ciphertext []byte, options crypto.DecrypterOpts) ([]byte, error) {
	return d[0].Decrypt(random, ciphertext, options)
}

// decrypterOf returns the key of that ID.
func decrypterOf(id KeyID, keys crypto.Decrypter) (crypto.Decrypter, error) {
	all, several := keys.(Decrypters)
	if !several {
		all = Decrypters{keys}
	}
	var ours []string
	for _, key := range all {
		own, err := NewPublicKey(key.Public())
		if err != nil {
			return nil, fail(ErrDecryption, "%w", err)
		} else if own.id == id {
			return key, nil
		}
		ours = append(ours, own.id.String())
	}
	return nil, fail(ErrDecryption, "encrypted for key %s, but ours is %s", id, strings.Join(ours, " or "))
}
