package config

import (
	"cmp"
	"crypto"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/bankkeys"
)

// oneOrMore is a list that may also be written as its only item.
type oneOrMore[T any] []T

// UnmarshalYAML reads either form.
func (o *oneOrMore[T]) UnmarshalYAML(decode func(any) error) error {
	if decode(new([]any)) == nil {
		return decode((*[]T)(o))
	}
	*o = make([]T, 1)
	return decode(&(*o)[0])
}

// decryptionKeys also returns their decrypter, unless that takes opening a device.
func (d *document) decryptionKeys(entries oneOrMore[decryptionKeyEntry], signing SigningKey) (keys []DecryptionKey, _ crypto.Decrypter) {
	var software envelope.Decrypters
	for i, entry := range entries {
		key := "decryption_key"
		if len(entries) > 1 {
			key = fmt.Sprintf("%s[%d]", key, i)
		}
		if keys = append(keys, d.decryptionKey(key, entry, signing)); keys[i].Software != nil {
			software = append(software, keys[i].Software)
		}
	}
	switch {
	case keys == nil || len(software) < len(keys):
		return keys, nil
	case len(keys) == 1:
		return keys, software[0]
	}
	return keys, software
}

// KeySet says how an adapter follows the keys that its bank publishes.
type KeySet struct {
	File     string
	Interval time.Duration
}

type keySetEntry struct {
	Follow   *bool    `yaml:"follow"`
	File     string   `yaml:"file"`
	Interval Duration `yaml:"interval"`
}

// keySet returns nil if only bank_keys count.
func (d *document) keySet(entry keySetEntry) *KeySet {
	if entry.Follow != nil && !*entry.Follow {
		return nil
	}
	name := filepath.Base(d.path)
	k := &KeySet{
		File:     d.resolve(cmp.Or(entry.File, strings.TrimSuffix(name, filepath.Ext(name))+".bank-keys.json")),
		Interval: cmp.Or(entry.Interval.Duration, 5*time.Minute),
	}
	d.require(k.Interval >= time.Second && k.Interval <= 24*time.Hour, "key_set.interval", "must be from 1s to 1d")
	return k
}

// trust adds to the pinned keys what has been followed.
func (d *document) trust(pinned []envelope.TrustedKey, set *KeySet) *bankkeys.Trust {
	trust, err := bankkeys.Load(pinned, cmp.Or(set, new(KeySet)).File)
	d.check("key_set.file", err)
	return trust
}

// LoadBankKeys reads the keys that verify evidence, from an adapter's config or a file with only its
// bank_keys. It needs none of the adapter's secrets, and includes the keys that the adapter has followed.
func LoadBankKeys(path string) ([]envelope.TrustedKey, error) {
	var file adapterFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	d.require(len(file.BankKeys) > 0, "bank_keys", "needs at least one key")
	trust := d.trust(d.trustedKeys("bank_keys", file.BankKeys), d.keySet(file.KeySet))
	return trust.Keys(), d.err()
}
