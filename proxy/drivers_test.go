package proxy_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy"
)

// A countedDevice keeps count of its open sessions.
type countedDevice struct {
	simulatedDevice
	sessions *atomic.Int32
}

func (d countedDevice) OpenSession() (hsmpool.Session, error) { d.sessions.Add(1); return d, nil }
func (d countedDevice) Close()                                { d.sessions.Add(-1) }

func TestAnOwnDriverIsPooledKeptAndRotatedByReloads(t *testing.T) {
	t.Setenv("ACME_PIN", "1234")
	dir, address := initialise()
	defer func() { _ = os.RemoveAll(dir) }()
	if err := keyfile.Generate(filepath.Join(dir, "bank/next")); err != nil {
		t.Fatal(err)
	}
	const first = "{public_key: bank/sign.pub.pem, devices: [{name: sign, driver: acme, sessions: 3, pin_env: ACME_PIN}]}"
	next := strings.NewReplacer("sign", "next", "3", "5").Replace(first)
	configPath := replaceInConfig(dir, "private_key: bank/sign.key.pem", first)

	var loads, sessions atomic.Int32
	acme := func(c hsmpool.DeviceConfig) (hsmpool.Device, hsmpool.Form, error) {
		key, err := keyfile.Private(filepath.Join(dir, "bank", c.Name+".key.pem"))
		if loads.Add(1); err != nil || c.PIN != "1234" || !key.PublicKey.Equal(c.Key.Point()) {
			t.Errorf("the driver was given %+v: %v", c, err)
		}
		return countedDevice{simulatedDevice{key}, &sessions}, hsmpool.Form{Input: hsmpool.Message, Output: hsmpool.Raw}, err
	}
	logged, reloads, stopped := new(testkit.Log), make(chan os.Signal), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		stopped <- proxy.Serve(ctx, configPath, proxy.Options{Drivers: map[string]hsmpool.Driver{"acme": acme}, Reloads: reloads, Logger: logged.Logger()})
	}()
	defer func() {
		if stop(); <-stopped != nil {
			t.Error(logged)
		}
		testkit.Eventually(t, "all sessions are closed", func() bool { return sessions.Load() == 0 })
	}()
	var read int // of the log, since two reloads log the same line
	expect := func(line, key string, wantLoads, wantSessions int32) {
		t.Helper()
		testkit.Eventually(t, line, func() bool { return strings.Contains(logged.String()[read:], line) && sessions.Load() == wantSessions })
		read = len(logged.String())
		if status := askAsPartner(dir, address, key); status != "200 OK" || loads.Load() != wantLoads {
			t.Fatalf("after %q: %s, and %d loads", line, status, loads.Load())
		}
	}
	reload := func(old, replacement string) {
		replaceInConfig(dir, old, replacement)
		reloads <- syscall.SIGHUP
	}

	expect("gateway listening", "bank/sign.pub.pem", 1, 3)
	reload("[GET, POST]", "[GET]")
	expect("the config was reloaded", "bank/sign.pub.pem", 1, 3)
	reload("driver: acme", "driver: other")
	expect(`driver \"other\": this program has no such HSM driver`, "bank/sign.pub.pem", 1, 3)
	reload(strings.Replace(first, "acme", "other", 1), next)
	expect("the config was reloaded", "bank/next.pub.pem", 2, 5)
}
