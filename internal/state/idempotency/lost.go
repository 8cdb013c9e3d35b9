package idempotency

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
)

// lost stands for a key of which only the audit log knew. No request has this content, so none is forwarded.
var lost = entry{Content: "lost"}

// MarkLost gives a key an unknown outcome, unless the ledger has it. It reports whether it did.
func (k *Keys) MarkLost(ctx context.Context, name string, used time.Time) (bool, error) {
	mark := k.rows.Seal(name, lost, used.Add(k.Retention)).Record
	standing, err := k.rows.Records.Swap(ctx, name, nil, mark)
	return bytes.Equal(standing, mark.Value), err
}

// Lost tells a key that MarkLost marked from one that was used for another request.
func (k *Keys) Lost(ctx context.Context, scope Scope) bool {
	row, _ := k.rows.Get(ctx, scope.RecordName()) // the request is refused either way
	return row.Value == lost
}

// IsLost reports whether an opened record is only such a mark, on which any other improves.
func IsLost(record []byte) bool {
	var e entry
	return json.Unmarshal(record, &e) == nil && e == lost
}
