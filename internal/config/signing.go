package config

import (
	"crypto"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
)

// Signing says how the gateway seals.
type Signing struct {
	BatchSize int
	// MaxRate caps this instance's signatures a second, unless it is 0.
	MaxRate int
	// OutageTimeout is how long open streams outlast the signer.
	OutageTimeout time.Duration
	Keys          []ScheduledKey
	// Withdrawn are keys that have leaked, which adapters are told to trust at no date.
	Withdrawn []*envelope.PublicKey
}

// A ScheduledKey is one of the bank's keys, and when it is used.
type ScheduledKey struct {
	SigningKey
	envelope.Validity
}

// Expired reports whether the key's time is over, so that its devices may be gone.
func (k ScheduledKey) Expired() bool { return !k.NotAfter.IsZero() && k.NotAfter.Before(time.Now()) }

// A SigningKey is either in software or in devices.
type SigningKey struct {
	Public   *envelope.PublicKey
	Software crypto.Signer

	Devices    []Device
	SkipVerify bool
}

type signingEntry struct {
	BatchSize     Count    `yaml:"batch_size"`
	MaxRate       Count    `yaml:"max_signatures_per_second"`
	OutageTimeout Duration `yaml:"outage_timeout"`
	Keys          []struct {
		Key    signingKeyEntry `yaml:",inline"`
		Period period          `yaml:",inline"`
	} `yaml:"keys"`
	Withdrawn []string `yaml:"withdrawn_keys"`
}

var defaultSigning = signingEntry{BatchSize: 1024, OutageTimeout: Duration{10 * time.Second}}

type signingKeyEntry struct {
	PrivateKey   string        `yaml:"private_key"`
	PasswordFile string        `yaml:"password_file"`
	PublicKey    string        `yaml:"public_key"`
	Devices      []deviceEntry `yaml:"devices"`
	Verify       *bool         `yaml:"verify_signatures"`
}

func (d *document) signing(entry signingEntry) Signing {
	s := Signing{BatchSize: int(entry.BatchSize), MaxRate: int(entry.MaxRate), OutageTimeout: entry.OutageTimeout.Duration}
	d.require(s.BatchSize >= 1 && s.BatchSize <= envelope.MaxLeaves, "signing.batch_size", "must be from 1 to %d", envelope.MaxLeaves)
	d.require(s.MaxRate >= 0, "signing.max_signatures_per_second", "may not be negative")
	d.require(len(entry.Keys) > 0, "signing.keys", "needs at least one key")
	for key, k := range items("signing.keys", entry.Keys) {
		d.require((k.Key.PrivateKey == "") == (entry.Keys[0].Key.PrivateKey == ""), key,
			"software keys and keys in devices may not be mixed, so that one never stands in for the other")
		s.Keys = append(s.Keys, ScheduledKey{d.signingKey(key, k.Key), d.validity(key, k.Period)})
	}
	for key, path := range items("signing.withdrawn_keys", entry.Withdrawn) {
		if public := d.publicKey(key, path); public != nil {
			inUse := slices.ContainsFunc(s.Keys, func(k ScheduledKey) bool { return k.Public != nil && k.Public.ID() == public.ID() })
			d.require(!inUse, key, "key %s is also in signing.keys; take it out there", public.ID())
			s.Withdrawn = append(s.Withdrawn, public)
		}
	}
	d.require(len(s.Keys)+len(s.Withdrawn) <= keyset.MaxKeys, "signing.keys", "and withdrawn_keys may have %d keys together", keyset.MaxKeys)
	return s
}

func (d *document) signingKey(key string, entry signingKeyEntry) (k SigningKey) {
	if len(entry.Devices) == 0 && entry.PublicKey == "" && entry.Verify == nil {
		if private := d.privateKey(key, privateKeyEntry{entry.PrivateKey, entry.PasswordFile}); private != nil {
			k.Software = private
			k.Public, _ = envelope.NewPublicKey(private.Public()) // it was checked when it was read
		}
		return k
	}
	d.require(entry.PrivateKey == "", key+".private_key", "is for a software key, and excludes public_key, devices and verify_signatures")
	k.Public, k.SkipVerify = d.publicKey(key+".public_key", entry.PublicKey), entry.Verify != nil && !*entry.Verify
	k.Devices = d.devices(key+".devices", entry.Devices, d.dialect)
	return k
}
