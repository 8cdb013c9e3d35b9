package live

import (
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// newVault returns nil for a config whose keys could not be read.
func newVault(given [][16]byte) *vault.Vault {
	var keys []vault.Key
	for _, key := range given {
		keys = append(keys, key)
	}
	if keys == nil {
		return nil
	}
	return vault.New(keys[0], keys[1:]...)
}

// Book returns the histories in a store.
func (g *Gateway) Book(logs ledger.Logs) *tasklog.Book {
	l := g.Ledger
	return &tasklog.Book{
		Logs: logs, Vault: g.Vault, Retention: l.Retention.Duration,
		MaxEvents: uint64(l.TaskEvents), MaxBytes: int64(l.TaskBytes), Lease: l.Lease.Duration,
	}
}
