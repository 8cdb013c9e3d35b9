package live

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// newVault returns nil for a config whose keys could not be read.
func newVault(given [][16]byte) *vault.Vault {
	if given == nil {
		return nil
	}
	keys := vaultKeys(given)
	return vault.New(keys[0], keys[1:]...)
}

// UseLedgerKeys has the vault, which a reload keeps, take up this config's keys.
func (g *Gateway) UseLedgerKeys() {
	if keys := vaultKeys(g.Ledger.Keys); !slices.EqualFunc(keys, g.Vault.KeyIDs(), func(key vault.Key, id vault.KeyID) bool { return key.ID() == id }) {
		g.Vault.Use(keys[0], keys[1:]...)
	}
}

func vaultKeys(given [][16]byte) (keys []vault.Key) {
	for _, key := range given {
		keys = append(keys, key)
	}
	return keys
}

// Book returns the histories in a store.
func (g *Gateway) Book(logs ledger.Logs) *tasklog.Book {
	l := g.Ledger
	return &tasklog.Book{
		Logs: logs, Vault: g.Vault, Retention: l.Retention.Duration,
		MaxEvents: uint64(l.TaskEvents), MaxBytes: int64(l.TaskBytes), Lease: l.Lease.Duration,
	}
}
