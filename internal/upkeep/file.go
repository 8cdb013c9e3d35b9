package upkeep

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// CreateWhole makes a file of mode 0600 that gets its name only once it is
// complete and on disk. It overwrites nothing.
func CreateWhole(path string, fill func(io.Writer) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists already, and is never overwritten", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	partial, err := os.CreateTemp(dir.Name(), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = fill(partial); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Link(partial.Name(), path) // unlike a rename, it fails if the name was taken meanwhile
	}
	return errors.Join(err, os.Remove(partial.Name()), dir.Sync())
}
