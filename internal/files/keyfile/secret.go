package keyfile

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

type symmetric interface{ ~[16]byte | ~[32]byte }

// Secret reads a symmetric key, in hex.
func Secret[K symmetric](path string) (*K, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if size := len(*new(K)); err != nil || len(key) != size { // hex's error quotes the key
		return nil, fmt.Errorf("%s must hold %d hex digits and nothing else, as from \"openssl rand -hex %d\"", path, 2*size, size)
	}
	return new(K(key)), nil
}

// GenerateSecret writes a fresh one, for its owner alone. It overwrites nothing.
func GenerateSecret[K symmetric](path string) error {
	key := make([]byte, len(*new(K)))
	_, _ = rand.Read(key)
	return WriteSecret(path, key)
}

// WriteSecret is GenerateSecret for a key that is given.
func WriteSecret(path string, key []byte) error {
	return textfile.Create(path, fmt.Appendf(nil, "%x\n", key), 0o600)
}
