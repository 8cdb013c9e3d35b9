package config

import (
	"crypto"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Signing says how the gateway seals.
type Signing struct {
	BatchSize int
	Keys      []SigningKey
}

// A SigningKey is one of the bank's keys, and when it is used.
type SigningKey struct {
	Software crypto.Signer
	envelope.Validity
}

type signingEntry struct {
	BatchSize *int              `yaml:"batch_size"`
	Keys      []signingKeyEntry `yaml:"keys"`
}

type signingKeyEntry struct {
	PrivateKey string `yaml:"private_key"`
	Period     period `yaml:",inline"`
}

func (d *document) signing(entry signingEntry) (s Signing) {
	if entry.BatchSize != nil {
		s.BatchSize = *entry.BatchSize
		d.require(s.BatchSize >= 1 && s.BatchSize <= envelope.MaxLeaves, "signing.batch_size", "must be from 1 to %d", envelope.MaxLeaves)
	}
	d.require(len(entry.Keys) > 0, "signing.keys", "needs at least one key")
	for i, k := range entry.Keys {
		key := fmt.Sprintf("signing.keys[%d]", i)
		s.Keys = append(s.Keys, SigningKey{d.privateKey(key+".private_key", k.PrivateKey), d.validity(key, k.Period)})
	}
	return s
}
