// Package pebblestore keeps the ledger in a folder, for a single gateway.
package pebblestore

import (
	"cmp"
	"context"
	"encoding/binary"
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
)

// The stored format. Every value is a big-endian int64.
const (
	formatVersion = 1

	keyVersion  = "m/version"
	keyHorizon  = "m/nonce-horizon" // requests before this time may be forgotten
	noncePrefix = "n/"              // then the nonce and the app; holds the request's time
	nonceEnd    = "n0"              // the first key after all of those
)

// Options configure a Store.
type Options struct {
	// Window is how far a request's timestamp may be from the clock.
	Window time.Duration
	// FirstStart vouches that no request was ever accepted. Without it, a
	// missing store counts as lost, and refuses what the lost one might have seen.
	FirstStart bool
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// A Store implements ledger.Nonces.
type Store struct {
	db      *pebble.DB
	window  time.Duration
	log     *slog.Logger
	horizon atomic.Int64
	claims  sync.Map // keys of the nonces being recorded right now

	open    sync.RWMutex // held for reading by each call, since Pebble panics once closed
	closed  bool
	stop    context.CancelFunc
	sweeper sync.WaitGroup
}

// Open opens or creates the store in dir.
func Open(dir string, options Options) (*Store, error) {
	s := &Store{window: options.Window, log: cmp.Or(options.Logger, slog.Default()).With("store", dir)}
	settings := &pebble.Options{Logger: logger{s.log}, FormatMajorVersion: pebble.FormatTableFormatV6}
	settings.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // nearly every look-up is a miss
	var err error
	if s.db, err = pebble.Open(dir, settings); errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("the store in %s is in use by another gateway", dir)
	} else if err != nil {
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	if err := s.load(options.FirstStart); err != nil {
		return nil, errors.Join(fmt.Errorf("the store in %s: %w", dir, err), s.db.Close())
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.sweeper.Go(func() { s.sweepRegularly(ctx) })
	return s, nil
}

func (s *Store) load(firstStart bool) error {
	version, err := s.get([]byte(keyVersion))
	if errors.Is(err, pebble.ErrNotFound) {
		version, err = formatVersion, s.create(firstStart)
	}
	if err != nil {
		return err
	}
	if version != formatVersion {
		return fmt.Errorf("it has format %d, and this version reads only %d", version, formatVersion)
	}
	horizon, err := s.get([]byte(keyHorizon))
	s.horizon.Store(horizon)
	if until := time.Unix(horizon, 0); until.After(time.Now()) {
		s.log.Warn("the nonce store was lost or the clock went back, so requests are refused for now", "until", until)
	}
	return err
}

func (s *Store) create(firstStart bool) error {
	var horizon int64
	if !firstStart {
		horizon = time.Now().Add(s.window).Unix() + 1
	}
	// The version goes last: it marks the store as whole.
	if err := s.put([]byte(keyHorizon), horizon); err != nil {
		return err
	}
	return s.put([]byte(keyVersion), formatVersion)
}

// Close waits for calls in progress. Later ones fail.
func (s *Store) Close() error {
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

func (s *Store) get(key []byte) (int64, error) {
	value, closer, err := s.db.Get(key)
	if err != nil {
		return 0, err
	}
	n, err := decode(value)
	return n, errors.Join(err, closer.Close())
}

// put returns once the value is on disk. Pebble lets concurrent calls share a sync.
func (s *Store) put(key []byte, value int64) error {
	return s.db.Set(key, binary.BigEndian.AppendUint64(nil, uint64(value)), pebble.Sync)
}

func decode(value []byte) (n int64, err error) {
	_, err = binary.Decode(value, binary.BigEndian, &n)
	return n, err
}

type logger struct{ log *slog.Logger }

func (l logger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble calls it when a write's outcome is unknown.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	os.Exit(1)
}
