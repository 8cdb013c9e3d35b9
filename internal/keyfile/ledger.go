package keyfile

import "github.com/qifeng-gateway/qifeng/internal/vault"

// Ledger reads a ledger key, which is 32 hex digits.
func Ledger(path string) (*vault.Key, error) {
	key, err := readSecret(path, len(vault.Key{}))
	if err != nil {
		return nil, err
	}
	return (*vault.Key)(key), nil
}

// GenerateLedger writes a fresh ledger key.
func GenerateLedger(path string) error { return generateSecret(path, len(vault.Key{})) }
