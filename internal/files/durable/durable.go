// Package durable is the one way to write a whole file. It is drafted beside its
// place, synced, and given its name in one step, and then its folder is synced. So
// after an error, a kill or a power cut, nobody finds a part of it.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
)

// Content writes what a file is to hold.
type Content func(io.Writer) error

// Bytes returns the Content that is at hand.
func Bytes(content []byte) Content {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

// Create makes a file that must not exist yet.
func Create(path string, mode fs.FileMode, content Content) error {
	if _, err := os.Lstat(path); err == nil { // before the content, which may take long
		return fmt.Errorf("%s: %w, and is never overwritten", path, fs.ErrExist)
	}
	return write(path, mode, content, func(string) error {
		// This fails if the name was taken meanwhile. A link would too, but not every file system has them.
		placeholder, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		return placeholder.Close()
	})
}

// Replace writes a file that may exist. If it does, it keeps its mode, owner and group, and any link to it.
func Replace(path string, mode fs.FileMode, content Content) error {
	old, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return write(path, mode, content, func(string) error { return nil })
	} else if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	return write(path, 0o600, content, func(draft string) error {
		// Who owns a file that all may read does not matter to its readers.
		if err := chownLike(draft, old); err != nil && old.Mode()&0o004 == 0 {
			return fmt.Errorf("%s would lose its owner or group, so run this as its owner or as root: %w", path, err)
		}
		return os.Chmod(draft, old.Mode().Perm())
	})
}

// write gives the finished draft to prepare, and then its name.
func write(path string, mode fs.FileMode, content Content, prepare func(draft string) error) error {
	dir, name := filepath.Dir(path), filepath.Base(path)
	drafts, err := atomicwriter.NewWriteSet(dir)
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, err)
	}
	defer func() { _ = drafts.Cancel() }() // at worst a folder stays, which only we can read
	file, err := drafts.FileWriter(name, os.O_WRONLY|os.O_CREATE, mode)
	if err != nil {
		return err
	}
	if err := errors.Join(content(file), file.Close()); err != nil {
		return err
	}
	draft := filepath.Join(drafts.String(), name)
	if err := prepare(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// CreateFolder makes a folder that all may read, with all its files or not at all.
func CreateFolder(path string, files map[string][]byte) error {
	drafts, err := atomicwriter.NewWriteSet(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = drafts.Cancel() }()
	for name, content := range files {
		err = errors.Join(err, drafts.WriteFile(name, content, 0o644))
	}
	if err = errors.Join(err, os.Chmod(drafts.String(), 0o755), SyncDir(drafts.String())); err != nil {
		return err
	}
	if err := drafts.Commit(path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}
