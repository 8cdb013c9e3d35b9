package evidence

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/internal/durable"
)

// A file is one zstd frame in the making. Each append ends a block, so all of
// it can be read even if the frame is never finished.
type file struct {
	*os.File
	identity fs.FileInfo
	packer   *zstd.Encoder
	begun    time.Time

	written, unsynced bool
}

// create does not make a missing folder again, as the volume may be gone.
func create(path string, begun time.Time) (*file, error) {
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{File: created, begun: begun}
	if f.identity, err = f.Stat(); err == nil {
		f.packer, err = zstd.NewWriter(created, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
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

// append hands a line to the kernel. The first is also synced, so that a disk
// which takes writes and cannot keep them is found out by every new file.
func (f *file) append(line []byte) error {
	_, err := f.packer.Write(line)
	if err == nil {
		err = f.packer.Flush()
	}
	if err == nil && !f.written {
		err = f.Sync()
	}
	if err == nil {
		f.written, f.unsynced = true, true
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
	if !f.written {
		return errors.Join(f.Close(), os.Remove(f.Name()))
	}
	return errors.Join(f.packer.Close(), f.Sync(), f.Close())
}

// abandon leaves the file as a crash would, since nothing may follow a torn block.
func (f *file) abandon() {
	_, _ = f.Sync(), f.Close()
	if !f.written {
		_ = os.Remove(f.Name())
	}
}
