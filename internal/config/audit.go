package config

import (
	"cmp"
	"time"
)

// Audit says where the audit log is, how often it is sealed, and how long it is kept.
type Audit struct {
	Dir          string   `yaml:"dir"`
	SealInterval Duration `yaml:"seal_interval"`
	// Without a retention, nothing is deleted.
	Retention Duration `yaml:"retention"`
}

func (d *document) audit(a Audit) Audit {
	a.Dir, a.SealInterval.Duration = d.resolve(cmp.Or(a.Dir, "audit")), cmp.Or(a.SealInterval.Duration, time.Second)
	d.require(a.SealInterval.Duration >= 10*time.Millisecond && a.SealInterval.Duration <= time.Minute, "audit.seal_interval", "must be from 10ms to 1m")
	d.require(a.Retention.Duration == 0 || a.Retention.Duration >= day, "audit.retention", "must be at least 1d (m means minutes); leave it out to keep everything")
	return a
}
