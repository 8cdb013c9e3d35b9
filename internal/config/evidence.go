package config

import (
	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

type evidenceEntry struct {
	Dir          string   `yaml:"dir"`
	Retention    Duration `yaml:"retention"`
	FileSize     Size     `yaml:"file_size"`
	KeepQueries  bool     `yaml:"keep_queries"`
	KeepPayloads bool     `yaml:"keep_payloads"`
}

func (d *document) evidence(entry *evidenceEntry) *evidence.Options {
	d.require(entry.Dir != "", "evidence.dir", "is missing")
	d.require(entry.Retention.Duration == 0 || entry.Retention.Duration >= evidence.MinRetention, "evidence.retention", "must be at least 1d (m means minutes); six months are 184d")
	d.require(entry.FileSize == 0 || entry.FileSize >= 4<<10, "evidence.file_size", "must be at least 4KiB")
	return &evidence.Options{
		Dir: d.resolve(entry.Dir), Retention: entry.Retention.Duration, FileSize: int(entry.FileSize),
		KeepQueries: entry.KeepQueries, KeepPayloads: entry.KeepPayloads,
	}
}

// LoadBankKeys reads a bundle: a file with only an adapter's bank_keys.
func LoadBankKeys(path string) ([]envelope.TrustedKey, error) {
	var file struct {
		BankKeys []publicKeyEntry `yaml:"bank_keys"`
	}
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	d.require(len(file.BankKeys) > 0, "bank_keys", "needs at least one key")
	keys := d.trustedKeys("bank_keys", file.BankKeys)
	return keys, d.err()
}
