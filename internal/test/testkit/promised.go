package testkit

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Promised compares names with a file's lines. None may go, and a new one is written
// there deliberately, by running the test with QIFENG_PROMISE=1.
func Promised(t testing.TB, path string, names []string) {
	t.Helper()
	promised := strings.FieldsFunc(string(Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, name := range promised {
		if !slices.Contains(names, name) {
			t.Errorf("a release promised this: %s", name)
		}
	}
	added := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(promised, name) })
	if os.Getenv("QIFENG_PROMISE") == "1" {
		all := slices.Sorted(slices.Values(append(promised, added...)))
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these would be promises; if that is meant, run again with QIFENG_PROMISE=1:\n%s", strings.Join(added, "\n"))
	}
}
