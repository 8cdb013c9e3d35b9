package pebblestore

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	defaultReserve = 128 << 20
	spaceInterval  = 5 * time.Millisecond // too short to write the reserve in
)

// A spaceGuard refuses writes before the disk is full, because Pebble stops the
// process when it cannot write its log.
type spaceGuard struct {
	dir       string
	reserve   uint64
	checkedAt atomic.Pointer[time.Time] // when there was last enough
}

func (g *spaceGuard) check() error {
	if at := g.checkedAt.Load(); at != nil && time.Since(*at) < spaceInterval {
		return nil
	}
	usage, err := vfs.Default.GetDiskUsage(g.dir)
	if err != nil {
		return err
	}
	if usage.AvailBytes < g.reserve {
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are kept in reserve", ledger.ErrNoSpace, usage.AvailBytes>>20, g.reserve>>20)
	}
	g.checkedAt.Store(new(time.Now()))
	return nil
}
