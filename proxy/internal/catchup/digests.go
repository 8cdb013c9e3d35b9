package catchup

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// digestsName has the format's version in it.
const digestsName = "audit-requests 1"

func short(digest []byte) uint64 { return binary.BigEndian.Uint64(digest) }

// Seen reports whether this is a request whose entry has no nonce that can be read, as those of the
// first release have none. Its digest covers the nonce, so only a replay has the same.
func (m *Mender) Seen(request envelope.Digest) bool {
	digests := m.digests.Load()
	if digests == nil {
		return false
	}
	_, seen := slices.BinarySearch(*digests, short(request[:]))
	return seen
}

// keepDigests adds to those in the ledger, which the next start needs, and takes them all up.
func (m *Mender) keepDigests(ctx context.Context, found []uint64) error {
	table := vault.Table[[]uint64]{Records: m.Store, Vault: m.Vault}
	row, err := table.Update(ctx, digestsName, func(row vault.Row[[]uint64]) (vault.Row[[]uint64], error) {
		if len(found) > 0 {
			row = table.Seal(digestsName, slices.Compact(slices.Sorted(slices.Values(slices.Concat(row.Value, found)))), time.Now().Add(replayable(m.Window)))
		}
		return row, nil
	})
	if row.Exists() {
		m.digests.Store(&row.Value)
	}
	return err
}
