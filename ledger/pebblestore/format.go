package pebblestore

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// The stored format. A number is a big-endian int64.
const (
	formatVersion = 1

	keyVersion   = "m/version"
	keyHorizon   = "m/nonce-horizon" // requests before this time may be forgotten
	noncePrefix  = "n/"              // nonce, app: the request's time
	recordPrefix = "r/"              // name: expiry in ms, value
	headPrefix   = "l/"              // name: a storedHead
	entryPrefix  = "e/"              // name, 0x00, sequence number: epoch, the log's bytes with its change, data
	duePrefix    = "d/"              // name: from when, in ms, it needs a writer if it has no lease
)

// neverServed is the horizon until the store is first opened for nonces.
const neverServed = math.MaxInt64

func number(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// cutNumber splits a value after its leading number.
func cutNumber(value []byte) (int64, []byte, error) {
	if len(value) < 8 {
		return 0, nil, ledger.ErrDamaged
	}
	return int64(binary.BigEndian.Uint64(value)), value[8:], nil
}

func appendEntryKey(dst []byte, name string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(append(append(dst, entryPrefix...), name...), 0), seq)
}

// A storedHead is the expiry in ms, the bytes, the last sequence number and
// epoch, the latest writer, and a byte for the state. While a log is Recording,
// its last entry may be further on, and then has the bytes.
type storedHead struct {
	ledger.Log
	writer ledger.Epoch
}

const (
	headSize  = 41
	entrySize = 16 // without the data
)

func (h *storedHead) append(dst []byte) []byte {
	for _, n := range [...]uint64{uint64(h.Expires.UnixMilli()), uint64(h.Bytes), h.Last.Seq} {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return append(append(append(dst, h.Last.Epoch[:]...), h.writer[:]...), byte(h.State))
}

func parseHead(b []byte) (storedHead, error) {
	if len(b) != headSize {
		return storedHead{}, ledger.ErrDamaged
	}
	at := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }
	last := envelope.Cursor{Seq: uint64(at(16)), Epoch: ledger.Epoch(b[24:])}
	return storedHead{ledger.Log{Expires: time.UnixMilli(at(0)), Bytes: at(8), Last: last, State: ledger.State(b[40])}, ledger.Epoch(b[32:])}, nil
}
