package config

import (
	"github.com/qifeng-gateway/qifeng/internal/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/vouch"
)

type contextEntry struct {
	Key string `yaml:"key"`
}

// upstreamContext reads the section at key. It returns nil if there is none.
func (d *document) upstreamContext(key string, entry *contextEntry) *vouch.Signer {
	if entry == nil {
		return nil
	}
	secret := readKey(d, key+".key", entry.Key, keyfile.Secret[vouch.Key])
	if secret == nil {
		return nil
	}
	return vouch.NewSigner(*secret)
}
