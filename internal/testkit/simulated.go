package testkit

import (
	"cmp"
	"errors"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
)

// PIN is that of every simulated device in the tests.
const PIN = "the-secret-pin"

// NeedCgo skips a test that loads a library, in a build that cannot.
func NeedCgo(t testing.TB) {
	t.Helper()
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		Need(t, "a C compiler", errors.New("cgo is off"))
	}
}

// ShortDir is like t.TempDir, with a path short enough for a socket.
func ShortDir(t testing.TB) string {
	dir := Must(os.MkdirTemp("", "hsm"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Simulate runs a simulated device until the test ends.
func Simulate(t testing.TB, settings simulator.Settings) *simulator.Device {
	t.Helper()
	NeedCgo(t)
	settings.PIN = cmp.Or(settings.PIN, PIN)
	device := Must(simulator.Start(ShortDir(t), settings))
	t.Cleanup(device.Close)
	return device
}
