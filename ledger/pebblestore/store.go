// Package pebblestore keeps the ledger in a folder, for a single process.
//
// If Pebble cannot tell whether a write reached the disk, it ends the process.
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// Options configure a store.
type Options struct {
	// Window is how far a request's timestamp may be from the clock. A store
	// that is opened without one takes no nonces, and leaves those that it has alone.
	Window time.Duration
	// FirstStart vouches that no request was ever accepted. Without it, a
	// new store counts as lost, and refuses what the lost one might have seen, from
	// when it is first opened with a Window.
	FirstStart bool
	// Reserve is how many bytes of the disk are left free, 128 MiB by default.
	Reserve int64
	// Logger defaults to slog's.
	Logger *slog.Logger
}

type store struct {
	db      *pebble.DB
	window  time.Duration
	log     *slog.Logger
	horizon atomic.Int64
	commits atomic.Int64 // since the last sync
	// Of the nonces that were reserved, the first so many are synced.
	reserved, synced atomic.Uint64

	locks  lockTable
	space  spaceGuard
	quotas quotas

	open    sync.RWMutex // held for reading by each call
	closed  bool
	stop    context.CancelFunc
	sweeper sync.WaitGroup
}

// Open opens or creates the store in dir.
func Open(dir string, options Options) (ledger.Store, error) {
	if options.Window < 0 || options.Reserve < 0 {
		return nil, errors.New("neither Window nor Reserve may be negative")
	}
	if err := checkRoomToOpen(dir); err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	s := &store{window: options.Window, log: cmp.Or(options.Logger, slog.Default()).With("store", dir)}
	s.locks.locks = map[string]*keyLock{}
	s.quotas.buckets, s.quotas.places = map[string]level{}, map[string]map[string]holding{}
	s.space.free = func() (uint64, error) { return freeSpace(dir) }
	s.space.reserve = uint64(cmp.Or(options.Reserve, defaultReserve))
	settings := &pebble.Options{Logger: logger{s.log}, FormatMajorVersion: pebble.FormatTableFormatV6}
	settings.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // nearly every look-up is a miss
	// Memtables are taken out of the cache. "bench ledger" gives the bare store the same.
	settings.MemTableSize, settings.CacheSize = memTableSize, 64<<20
	settings.WALMinSyncInterval = s.syncPause
	// Ciphertext does not compress.
	settings.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	var err error
	if s.db, err = pebble.Open(dir, settings); errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("the store in %s is in use by another gateway or a ledger command", dir)
	} else if err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	if err := s.load(options); err != nil {
		return nil, errors.Join(fmt.Errorf("the store in %s: %w", dir, err), s.db.Close())
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.sweeper.Go(func() { s.sweepRegularly(ctx) })
	return s, nil
}

func (s *store) load(options Options) error {
	version, found, err := s.getNumber(keyVersion)
	if err == nil && !found {
		version, err = formatVersion, s.create()
	}
	if err != nil {
		return err
	}
	if version != formatVersion {
		return fmt.Errorf("it has format %d, and this version reads only %d", version, formatVersion)
	}
	horizon, found, err := s.getNumber(keyHorizon)
	if !found {
		return cmp.Or(err, ledger.ErrDamaged)
	}
	if horizon == neverServed && (options.FirstStart || s.window > 0) {
		if horizon = 0; !options.FirstStart {
			horizon = time.Now().Add(s.window).Unix() + 1
		}
		err = s.db.Set([]byte(keyHorizon), number(horizon), pebble.Sync)
	}
	s.horizon.Store(horizon)
	if until := time.Unix(horizon, 0); s.window > 0 && until.After(time.Now()) {
		s.log.Warn("the nonce store was lost or the clock went back, so requests are refused for now", "until", until)
	}
	return err
}

func (s *store) create() error {
	return s.apply(pebble.Sync, func(b *pebble.Batch) error {
		return errors.Join(b.Set([]byte(keyHorizon), number(neverServed), nil), b.Set([]byte(keyVersion), number(formatVersion), nil))
	})
}

// Close waits for calls in progress. Later ones fail.
func (s *store) Close() error {
	s.stop()
	s.sweeper.Wait()
	s.open.Lock()
	defer s.open.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	return s.db.Close()
}

type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble calls it when a write's outcome is unknown.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	os.Exit(1)
}
