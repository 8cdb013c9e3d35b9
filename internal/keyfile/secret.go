package keyfile

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/textfile"
)

// readSecret reads a symmetric key of size bytes, in hex.
func readSecret(path string, size int) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(key) != size { // hex's error quotes the key
		return nil, fmt.Errorf("%s must hold %d hex digits and nothing else, as from \"openssl rand -hex %d\"", path, 2*size, size)
	}
	return key, nil
}

func generateSecret(path string, size int) error {
	key := make([]byte, size)
	_, _ = rand.Read(key)
	return textfile.Create(path, fmt.Appendf(nil, "%x\n", key), 0o600)
}
