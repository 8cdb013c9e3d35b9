package config

import (
	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

type period struct {
	NotBefore instant `yaml:"not_before"`
	NotAfter  instant `yaml:"not_after"`
}

func (d *document) validity(key string, p period) envelope.Validity {
	v := envelope.Validity{NotBefore: p.NotBefore.at, NotAfter: p.NotAfter.at}
	d.require(v.Covers(v.NotBefore), key+".not_after", "is before not_before")
	return v
}

type publicKeyEntry struct {
	PublicKey string `yaml:"public_key"`
	Period    period `yaml:",inline"`
}

func (d *document) trustedKeys(key string, entries []publicKeyEntry) (keys []envelope.TrustedKey) {
	for key, entry := range items(key, entries) {
		if public := d.publicKey(key+".public_key", entry.PublicKey); public != nil {
			keys = append(keys, envelope.TrustedKey{Key: public, Validity: d.validity(key, entry.Period)})
		}
	}
	return keys
}

func (d *document) publicKey(key, path string) *envelope.PublicKey {
	return readKey(d, key, path, keyfile.Public)
}

type privateKeyEntry struct {
	PrivateKey   string `yaml:"private_key"`
	PasswordFile string `yaml:"password_file"`
}

func (d *document) privateKey(key string, entry privateKeyEntry) *sm2.PrivateKey {
	password := d.optionalSecret(key+".password", "password", entry.PasswordFile, "")
	return readKey(d, key+".private_key", entry.PrivateKey, func(path string) (*sm2.PrivateKey, error) { return keyfile.PrivateWith(path, password) })
}

// readKey returns nil after noting a problem.
func readKey[Key any](d *document, key, path string, read func(string) (*Key, error)) *Key {
	if !d.require(path != "", key, "is missing") {
		return nil
	}
	loaded, err := read(d.resolve(path))
	d.checkKeyFile(key, path, err)
	return loaded
}
