package config

import (
	"cmp"
	"crypto"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/hsmpool/pkcs11"
)

// A DecryptionKey is either in software or in devices.
type DecryptionKey struct {
	Public   *envelope.PublicKey
	Software crypto.Decrypter
	Devices  []Device
}

type decryptionKeyEntry struct {
	File      privateKeyEntry `yaml:",inline"`
	PublicKey string          `yaml:"public_key"`
	Devices   []deviceEntry   `yaml:"devices"`
}

func (d *document) decryptionKey(key string, entry decryptionKeyEntry, signing SigningKey) (k DecryptionKey) {
	if len(entry.Devices) > 0 || entry.PublicKey != "" {
		d.require(entry.File == privateKeyEntry{}, key+".private_key", "is for a software key, and excludes public_key and devices")
		k.Public, k.Devices = d.publicKey(key+".public_key", entry.PublicKey), d.decryptionDevices(key+".devices", entry.Devices)
	} else if private := d.privateKey(key, entry.File); private != nil {
		k.Software = private
		k.Public, _ = envelope.NewPublicKey(private.Public()) // it was checked when it was read
	}
	d.require(k.Public == nil || signing.Public == nil || k.Public.ID() != signing.Public.ID(), key, "is the signing key; a key has one use")
	return k
}

func (d *document) decryptionDevices(key string, entries []deviceEntry) []Device {
	devices := d.devices(key, entries, d.decryptionDialect)
	for _, device := range devices {
		if device.SDF != nil {
			device.SDF.Decrypts = true
		}
	}
	return devices
}

// decryptionDialect takes only the key's type from a preset, whose mechanism signs.
func (d *document) decryptionDialect(key string, entry *pkcs11Entry) (dialect pkcs11.Dialect) {
	preset, known := pkcs11.Presets()[entry.Preset]
	if !d.require(entry.Mechanism != nil && (known || entry.Preset == "" && entry.KeyType != nil), key, "needs the vendor's mechanism for SM2 decryption, and a key_type or a known preset") {
		return dialect
	}
	d.require(entry.Output == "", key+".output", "is only for a signing key")
	dialect.Mechanism, dialect.KeyType = uint(*entry.Mechanism), uint(*cmp.Or(entry.KeyType, new(number(preset.KeyType))))
	dialect.Input = word(d, key+".input", string(cmp.Or(entry.Input, hsmpool.C1C3C2)), hsmpool.C1C3C2, hsmpool.C1C2C3, hsmpool.ASN1)
	return dialect
}

// PartnerKeys reads a draft that has an adapter's signing_key and one decryption_key, and nothing else.
func (d *Draft) PartnerKeys() (signing SigningKey, decryption DecryptionKey, _ error) {
	var file struct {
		Signing    signingKeyEntry    `yaml:"signing_key"`
		Decryption decryptionKeyEntry `yaml:"decryption_key"`
	}
	if d.err != nil {
		return signing, decryption, d.err
	}
	document, err := parse(d.path, d.text(), &file)
	if err != nil {
		return signing, decryption, err
	}
	signing = document.signingKey("signing_key", file.Signing)
	decryption = document.decryptionKey("decryption_key", file.Decryption, signing)
	return signing, decryption, document.err()
}

// LoadDecryptionKeys reads them from an adapter's config, or from a file with only its decryption_key.
func LoadDecryptionKeys(path string) ([]DecryptionKey, error) {
	var file adapterFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	keys, _ := d.decryptionKeys(file.DecryptionKey, SigningKey{})
	d.require(keys != nil, "decryption_key", "is missing")
	return keys, d.err()
}
