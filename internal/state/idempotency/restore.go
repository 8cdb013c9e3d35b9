package idempotency

import (
	"encoding/json"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// Restored returns a key's opened record as it must stand in another store or at
// a later time. A request that was under way has an unknown outcome there, and
// no holder who could withdraw it.
func Restored(record []byte) ([]byte, error) {
	var e entry
	if json.Unmarshal(record, &e) != nil {
		return nil, vault.ErrDamaged
	}
	if e.Holder == "" {
		return record, nil
	}
	return json.Marshal(entry{Content: e.Content})
}
