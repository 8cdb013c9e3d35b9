package keyfile

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/textfile"
	"github.com/qifeng-gateway/qifeng/internal/vault"
)

// Ledger reads a ledger key, which is 32 hex digits.
func Ledger(path string) (*vault.Key, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil || len(key) != len(vault.Key{}) { // hex's error quotes the key
		return nil, fmt.Errorf("%s must hold 32 hex digits and nothing else, as from \"openssl rand -hex 16\"", path)
	}
	return (*vault.Key)(key), nil
}

// GenerateLedger writes a fresh ledger key.
func GenerateLedger(path string) error {
	var key vault.Key
	_, _ = rand.Read(key[:])
	return textfile.Create(path, fmt.Appendf(nil, "%x\n", key), 0o600)
}
