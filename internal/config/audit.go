package config

import (
	"cmp"
	"time"
)

// Audit says where the audit log is, how often it is sealed, and how long it is kept.
type Audit struct {
	Dir                     string
	SealInterval, Retention time.Duration
}

type auditEntry struct {
	Dir          string   `yaml:"dir"`
	SealInterval Duration `yaml:"seal_interval"`
	// Without a retention, nothing is deleted.
	Retention Duration `yaml:"retention"`
}

func (d *document) audit(entry auditEntry) Audit {
	o := Audit{
		Dir:          d.resolve(cmp.Or(entry.Dir, "audit")),
		SealInterval: cmp.Or(entry.SealInterval.Duration, time.Second),
		Retention:    entry.Retention.Duration,
	}
	d.require(o.SealInterval >= 10*time.Millisecond && o.SealInterval <= time.Minute, "audit.seal_interval", "must be from 10ms to 1m")
	d.require(o.Retention == 0 || o.Retention >= day, "audit.retention", "must be at least 1d (m means minutes); leave it out to keep everything")
	return o
}
