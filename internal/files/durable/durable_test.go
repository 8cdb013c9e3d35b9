//go:build unix

package durable

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// expect requires a file's content, and that its folder has so many names.
func expect(t *testing.T, path, content string, names int) {
	t.Helper()
	got, _ := os.ReadFile(path)
	if all := testkit.Must(os.ReadDir(filepath.Dir(path))); string(got) != content || len(all) != names {
		t.Errorf("it holds %q, in a folder of %v", got, all)
	}
}

func TestReplaceKeepsModeOwnerAndLinks(t *testing.T) {
	path, link := filepath.Join(t.TempDir(), "pins"), filepath.Join(t.TempDir(), "link")
	err := errors.Join(Replace(path, 0o644, Bytes([]byte("old"))), os.Chmod(path, 0o660), os.Symlink(path, link))
	if os.Geteuid() == 0 {
		err = errors.Join(err, os.Chown(path, 1234, 5678))
	}
	before := testkit.Must(os.Stat(path)).Sys().(*syscall.Stat_t)
	if err := errors.Join(err, Replace(link, 0o644, Bytes([]byte("new")))); err != nil {
		t.Fatal(err)
	}
	expect(t, path, "new", 1)
	if after := testkit.Must(os.Stat(path)).Sys().(*syscall.Stat_t); after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Errorf("it was %+v, and is %+v", before, after)
	}
}

func TestAWriteThatFailsLeavesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	half := func(w io.Writer) error { return errors.Join(Bytes([]byte("ha"))(w), syscall.ENOSPC) }
	if err := Create(path, 0o600, half); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	expect(t, path, "", 0)
	if err := errors.Join(Create(path, 0o600, Bytes([]byte("whole"))), Replace(path, 0o600, half)); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v", err)
	}
	expect(t, path, "whole", 1)
}

func TestCreateOverwritesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	overtaken := func(io.Writer) error { return Create(path, 0o600, Bytes([]byte("first"))) }
	for _, content := range []Content{overtaken, Bytes([]byte("late"))} {
		if err := Create(path, 0o600, content); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v", err)
		}
		expect(t, path, "first", 1)
	}
	folder := filepath.Join(t.TempDir(), "app")
	if CreateFolder(folder, map[string][]byte{"key": []byte("first")}) != nil || CreateFolder(folder, map[string][]byte{"key": nil}) == nil {
		t.Error("a folder is made once")
	}
	expect(t, filepath.Join(folder, "key"), "first", 1)
}
