package testbed

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A Folder holds the files of a set-up, which a test changes as an operator would.
type Folder struct {
	T   testing.TB
	Dir string
}

// Path returns where a file is.
func (f Folder) Path(name string) string { return filepath.Join(f.Dir, name) }

// Write creates or replaces a file, and returns its path.
func (f Folder) Write(name, text string) string {
	if err := os.WriteFile(f.Path(name), []byte(text), 0o600); err != nil {
		f.T.Fatal(err)
	}
	return f.Path(name)
}

// Edit replaces the first occurrence of a text, which must be there.
func (f Folder) Edit(name, old, replacement string) {
	f.T.Helper()
	text := string(testkit.Must(os.ReadFile(f.Path(name))))
	if !strings.Contains(text, old) {
		f.T.Fatalf("%s lacks %q", name, old)
	}
	f.Write(name, strings.Replace(text, old, replacement, 1))
}

// Keep writes each identity to its stem.pem and stem.key.pem.
func (f Folder) Keep(identities map[string]*devca.Identity) {
	for stem, id := range identities {
		if err := id.Write(f.Path(stem)); err != nil {
			f.T.Fatal(err)
		}
	}
}
