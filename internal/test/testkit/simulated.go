package testkit

import (
	"cmp"
	"errors"
	"runtime"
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
	if runtime.GOOS != "linux" {
		t.Skip("the simulated device needs Linux")
	}
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
		Need(t, "a C compiler", errors.New("cgo is off"))
	}
}

// Simulate runs a simulated device until the test ends.
func Simulate(t testing.TB, settings simulator.Settings) *simulator.Device {
	t.Helper()
	NeedCgo(t)
	settings.PIN = cmp.Or(settings.PIN, PIN)
	device := Must(simulator.Start(t.TempDir(), settings))
	t.Cleanup(device.Close)
	return device
}
