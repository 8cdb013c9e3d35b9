package simulator

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed shim
var shim embed.FS

// IsLibrary reports whether path is a simulated device's library.
func IsLibrary(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && filepath.Base(resolved) == LibraryName
}

// build compiles the library into dir. It replaces an older one without
// disturbing the processes that have that loaded.
func build(dir, socket string, fieldWidth int) (err error) {
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	if _, err := exec.LookPath(compiler[0]); err != nil {
		return fmt.Errorf("the simulated device is built on demand, and needs a C compiler: install gcc or clang, or set CC (%w)", err)
	}
	scratch, err := os.MkdirTemp(dir, "build-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := os.CopyFS(scratch, shim); err != nil {
		return err
	}
	command := exec.Command(compiler[0], append(compiler[1:], "-shared", "-fPIC", "-O1", "-fvisibility=hidden", "-pthread",
		fmt.Sprintf("-DSOCKET_NAME=%q", socket[len("@"):]), fmt.Sprint("-DFIELD_WIDTH=", fieldWidth), "-o", LibraryName, "shim/link.c", "shim/pkcs11.c", "shim/sdf.c")...)
	command.Dir = scratch
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building the simulated device, which needs the C library's headers: %w\n%s", err, output)
	}
	return os.Rename(filepath.Join(scratch, LibraryName), filepath.Join(dir, LibraryName))
}
