package pebblestore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	memTableSize   = 16 << 20
	defaultReserve = 128 << 20
	spaceInterval  = 5 * time.Millisecond // too short to write the reserve in
)

// A spaceGuard refuses writes before the disk is full, because Pebble stops the
// process when it cannot write its log.
type spaceGuard struct {
	free      func() (uint64, error)
	reserve   uint64
	checkedAt atomic.Pointer[time.Time] // when there was last enough
}

func freeSpace(dir string) (uint64, error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	return usage.AvailBytes, err
}

func (g *spaceGuard) check() error {
	if at := g.checkedAt.Load(); at != nil && time.Since(*at) < spaceInterval {
		return nil
	}
	free, err := g.free()
	if err != nil {
		return err
	}
	if free < g.reserve {
		return fmt.Errorf("%w: %d MiB are free, and %d MiB are kept in reserve", ledger.ErrNoSpace, free>>20, g.reserve>>20)
	}
	g.checkedAt.Store(new(time.Now()))
	return nil
}

// checkRoomToOpen requires room to turn the write-ahead logs into tables. Pebble
// would try that for ever, deaf to signals. It asks for less than the reserve,
// so that a store can be opened in order to purge it.
func checkRoomToOpen(dir string) error {
	files, _ := os.ReadDir(dir) // Pebble creates the folder, or says what is wrong with it
	if len(files) == 0 {
		return nil
	}
	needed := uint64(memTableSize) // the next log takes that in advance
	for _, file := range files {
		if info, err := file.Info(); err == nil && filepath.Ext(file.Name()) == ".log" {
			needed += uint64(info.Size())
		}
	}
	free, err := freeSpace(dir)
	if err == nil && free < needed {
		return fmt.Errorf("%w: %d MiB are free, and opening takes %d MiB", ledger.ErrNoSpace, free>>20, needed>>20+1)
	}
	return err
}

// reclaim frees the space of deleted logs, for as long as it is short. Only
// compactions do that, and while writes are refused, none comes by itself.
func (s *store) reclaim(ctx context.Context, deleted ...string) error {
	for _, name := range deleted {
		if !errors.Is(s.space.check(), ledger.ErrNoSpace) {
			break
		}
		if err := s.db.Compact(ctx, appendEntryKey(nil, name, 0), appendEntryKey(nil, name, math.MaxUint64), false); err != nil {
			return fmt.Errorf("freeing space: %w", err)
		}
	}
	return nil
}
