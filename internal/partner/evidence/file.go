package evidence

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
)

// A file is one zstd frame in the making. Each flush ends a block, so all of
// it can be read even if the frame is never finished.
type file struct {
	*os.File
	identity fs.FileInfo
	packer   *zstd.Encoder
	begun    time.Time

	linker
	unsynced int // lines
}

// create does not make a missing folder again, as the volume may be gone.
func create(path string, begun time.Time) (*file, error) {
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{File: created, begun: begun}
	if f.identity, err = f.Stat(); err == nil {
		f.packer, err = zstd.NewWriter(created, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	}
	if err == nil {
		err = durable.SyncDir(filepath.Dir(path))
	}
	if err != nil {
		f.abandon()
		return nil, err
	}
	return f, nil
}

func (f *file) head(line []byte) error {
	f.last = []byte(hashLine(line))
	_, err := f.packer.Write(append(line, '\n'))
	return err
}

// append takes lines up to their tails.
func (f *file) append(lines ...[]byte) error {
	f.unsynced += len(lines)
	return f.link(f.packer, lines)
}

// sync makes the flushed lines outlive a power cut.
func (f *file) sync() (err error) {
	if f.unsynced > 0 {
		err, f.unsynced = f.Sync(), 0
	}
	return err
}

// size fails if the name no longer leads to this file, where writing would keep nothing.
func (f *file) size() (int64, error) {
	now, err := os.Stat(f.Name())
	if err != nil {
		return 0, err
	}
	if !os.SameFile(now, f.identity) {
		return 0, errors.New(f.Name() + " was replaced")
	}
	return now.Size(), nil
}

func (f *file) finish() error {
	if f.last == nil {
		return errors.Join(f.Close(), os.Remove(f.Name()))
	}
	err := f.append(upToTail(fmt.Appendf(nil, `{"evidence":%d,"closed":true}`, version)))
	return errors.Join(err, f.packer.Close(), f.Sync(), f.Close())
}

// abandon leaves the file as a crash would, since nothing may follow a torn block.
func (f *file) abandon() {
	_, _ = f.sync(), f.Close()
	if f.last == nil {
		_ = os.Remove(f.Name())
	}
}

// A lock is waited for within a bound.
type lock chan struct{}

func (l lock) hold(work func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return work()
	case <-time.After(maxWait):
		return errSilentDisk
	}
}

// TryFolder makes a folder if it is missing, and fails unless a file can be made in it.
func TryFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	trial, err := os.CreateTemp(dir, ".trial-*")
	if err != nil {
		return err
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
}
