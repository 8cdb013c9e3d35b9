package config

import (
	"cmp"

	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
)

type evidenceEntry struct {
	Enabled      *bool    `yaml:"enabled"`
	Dir          string   `yaml:"dir"`
	Retention    Duration `yaml:"retention"`
	FileSize     Size     `yaml:"file_size"`
	KeepQueries  bool     `yaml:"keep_queries"`
	KeepPayloads bool     `yaml:"keep_payloads"`
}

// evidence is kept unless the entry, which may be nil, turns it off.
func (d *document) evidence(entry *evidenceEntry) *evidence.Options {
	implied := entry == nil // so nobody has chosen the folder, or its retention
	if entry = cmp.Or(entry, new(evidenceEntry)); entry.Enabled != nil && !*entry.Enabled {
		return nil
	}
	d.require(entry.Retention.Duration == 0 || entry.Retention.Duration >= evidence.MinRetention, "evidence.retention", "must be at least 1d (m means minutes); six months are 184d")
	d.require(entry.FileSize == 0 || entry.FileSize >= 4<<10, "evidence.file_size", "must be at least 4KiB")
	return &evidence.Options{
		Dir: d.resolve(cmp.Or(entry.Dir, "evidence")), Retention: entry.Retention.Duration, FileSize: int(entry.FileSize),
		KeepQueries: entry.KeepQueries, KeepPayloads: entry.KeepPayloads, SpareOthers: implied,
	}
}
