package config

import (
	"time"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// Ledger says how much is kept, for how long, and under which keys.
type Ledger struct {
	LedgerSettings
	// The first key encrypts. The others only open what they once encrypted.
	Keys [][16]byte
}

// LedgerSettings are the parts of the ledger section that name no key.
type LedgerSettings struct {
	// Retention runs from a task's latest event.
	Retention Duration `yaml:"retention"`
	// OwnerRetention runs from the latest turn of a task or context.
	OwnerRetention Duration `yaml:"owner_retention"`
	// IdempotencyRetention runs from a key's first answer.
	IdempotencyRetention Duration `yaml:"idempotency_retention"`

	TaskEvents   Count `yaml:"task_events"`
	TaskBytes    Size  `yaml:"task_bytes"`
	StoredResult Size  `yaml:"stored_result"`
	// Recorders is how many tasks one gateway follows at a time.
	Recorders Count `yaml:"recorders"`
	// Lease is how long a silent gateway keeps its tasks from the others.
	Lease       Duration `yaml:"lease"`
	DiskReserve Size     `yaml:"disk_reserve"`
	// UTCOffset is that of the midnight at which daily totals start again.
	UTCOffset Offset `yaml:"utc_offset"`
}

type ledgerEntry struct {
	Keys     []string       `yaml:"keys"`
	Settings LedgerSettings `yaml:",inline"`
}

// DefaultLedger holds where gateway.yaml is silent.
var DefaultLedger = LedgerSettings{
	Retention:            Duration{7 * day},
	OwnerRetention:       Duration{90 * day},
	IdempotencyRetention: Duration{day},
	TaskEvents:           1_000_000,
	TaskBytes:            256 << 20,
	StoredResult:         16 << 20,
	Recorders:            20000,
	Lease:                Duration{10 * time.Second},
	DiskReserve:          128 << 20,
	UTCOffset:            8 * 3600,
}

func (d *document) ledger(entry ledgerEntry) Ledger {
	l := Ledger{LedgerSettings: entry.Settings}
	d.require(l.OwnerRetention.Duration >= l.Retention.Duration, "ledger.owner_retention", "may not be shorter than retention")
	d.require(l.TaskEvents > 0, "ledger.task_events", "must be at least 1")
	d.require(l.StoredResult <= 64<<20, "ledger.stored_result", "must be at most 64MiB")
	d.require(l.Recorders > 0, "ledger.recorders", "must be at least 1")
	d.require(l.Lease.Duration >= 100*time.Millisecond, "ledger.lease", "must be at least 100ms")
	d.require(len(entry.Keys) > 0, "ledger.keys", "needs at least one key file, as from \"openssl rand -hex 16\"")
	for at, path := range items("ledger.keys", entry.Keys) {
		if key := readKey(d, at, path, keyfile.Secret[[16]byte]); key != nil {
			l.Keys = append(l.Keys, *key)
		}
	}
	return l
}
