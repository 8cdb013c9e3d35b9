package evidence

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	day = 24 * time.Hour
	// MinRetention guards against "6m", which is six minutes.
	MinRetention     = day
	defaultRetention = 190 * day // no six months are longer
	defaultFileSize  = 64 << 20
	maxWait          = 10 * time.Second
)

// Options are described at adapter.Evidence.
type Options struct {
	Dir                       string
	Retention                 time.Duration
	FileSize                  int
	KeepQueries, KeepPayloads bool
	SpareOthers               bool
}

// A Keeper writes evidence into a folder, which other Keepers may share. It is
// safe for concurrent use.
type Keeper struct {
	options Options
	log     *slog.Logger
	id      [4]byte
	stop    chan struct{}
	warned  time.Time // of the disk; only upkeep uses it

	queue queue

	turn   lock      // for the rest
	file   *file     // or nil
	latest time.Time // in a file's name
	closed bool
}

// Open makes the folder, and proves that a file can be made in it.
func Open(options Options, log *slog.Logger) (*Keeper, error) {
	options.Retention, options.FileSize = cmp.Or(options.Retention, defaultRetention), cmp.Or(options.FileSize, defaultFileSize)
	if options.Dir == "" || options.Retention < MinRetention || options.FileSize < 0 {
		return nil, errors.New("a folder is needed, a retention of at least a day, and a positive file size")
	}
	k := &Keeper{options: options, log: log, stop: make(chan struct{}), turn: make(lock, 1)}
	_, _ = rand.Read(k.id[:]) // never fails
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	if err := k.begin(); err != nil {
		return nil, err
	}
	go k.upkeep()
	return k, nil
}

// Close finishes the open file. Nothing can be kept afterwards.
func (k *Keeper) Close() error {
	return k.turn.hold(func() error {
		if k.closed {
			return nil
		}
		k.closed = true
		close(k.stop)
		return k.finish()
	})
}

func encode(e entry) ([]byte, error) {
	e.Version = version
	return json.Marshal(e)
}

// prepare leaves a file open that has its heading.
func (k *Keeper) prepare() (err error) {
	if k.closed {
		return os.ErrClosed
	}
	if err = k.finishIfDue(); err == nil && k.file == nil {
		err = k.begin()
	}
	if err != nil || k.file.last != nil {
		return err
	}
	line, err := headingOf(k.file.Name(), k.options.Retention)
	if err == nil {
		err = k.file.head(line)
	}
	if err != nil {
		k.abandon()
	}
	return err
}

func (k *Keeper) begin() (err error) {
	now := time.Now().Round(0)
	if k.latest = k.latest.Add(time.Millisecond); now.After(k.latest) { // names rise even if the clock falls
		k.latest = now
	}
	k.file, err = create(filepath.Join(k.options.Dir, nameFor(k.latest, k.id)), now)
	return err
}

// finishIfDue ends a file that is full, or of another UTC day.
func (k *Keeper) finishIfDue() error {
	if k.file == nil {
		return nil
	}
	size, err := k.file.size()
	if err != nil {
		k.abandon()
		return err
	}
	if size < int64(k.options.FileSize) && k.file.begun.Truncate(day).Equal(time.Now().Truncate(day)) {
		return nil
	}
	return k.finish()
}

func (k *Keeper) finish() (err error) {
	if k.file != nil {
		err, k.file = k.file.finish(), nil
	}
	return err
}

func (k *Keeper) abandon() {
	k.file.abandon()
	k.file = nil
}
