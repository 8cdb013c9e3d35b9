package fuzz

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var builds string

func TestMain(m *testing.M) {
	builds = testkit.Must(os.MkdirTemp("", "qifeng-fuzz-"))
	defer func() { _ = os.RemoveAll(builds) }()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	m.Run()
}

// buildCommand links qifeng once for all the tests.
func buildCommand(t *testing.T, race bool) string {
	command := filepath.Join(builds, fmt.Sprint("race-", race), "qifeng")
	if _, err := os.Stat(command); err != nil {
		run(t, "go", "build", fmt.Sprint("-race=", race), "-o", command, "../cmd/qifeng")
	}
	return command
}
