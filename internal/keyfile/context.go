package keyfile

import "github.com/qifeng-gateway/qifeng/internal/vouch"

// Context reads the key of the upstream context, which is 64 hex digits.
func Context(path string) (*vouch.Key, error) {
	key, err := readSecret(path, len(vouch.Key{}))
	if err != nil {
		return nil, err
	}
	return (*vouch.Key)(key), nil
}

// GenerateContext writes a fresh key for the upstream context.
func GenerateContext(path string) error { return generateSecret(path, len(vouch.Key{})) }
