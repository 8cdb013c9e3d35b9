package hsmpool_test

import (
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func (m *model) hang(signatures int) { m.change(func() { m.hangs = signatures }) }

func TestALateBatchIsSignedElsewhereWithinThreeRoundTrips(t *testing.T) {
	for tps, trip := range map[int]time.Duration{100: 10 * ms, 1000: ms, 3000: 8 * ms, 30_000: ms / 5} {
		synctest.Test(t, func(t *testing.T) {
			hung, idle := &model{tps: tps, latency: trip, genuine: true}, &model{tps: tps, latency: trip, genuine: true}
			b := gateway(t, hung, idle)
			hung.hang(math.MaxInt)
			for _, want := range []time.Duration{3 * trip, trip} { // the second avoids the device
				began := time.Now()
				if sealAll(t, b, public, 1); time.Since(began) != want {
					t.Errorf("%s: a seal took %s, want %s", hung, time.Since(began), want)
				}
			}
		})
	}
}

func TestUnderLoadAHungDeviceCostsNoSealAndLittleTime(t *testing.T) {
	for tps, trip := range map[int]time.Duration{100: 10 * ms, 3000: 8 * ms, 30_000: 2 * ms} {
		synctest.Test(t, func(t *testing.T) {
			hung, other := &model{tps: tps, latency: trip, jitter: 0.1}, &model{tps: tps, latency: trip, jitter: 0.1}
			b := gateway(t, hung, other)
			time.AfterFunc(time.Second, func() { hung.hang(math.MaxInt) })
			// A seal may also wait for its batch to leave, and behind one on the other device.
			if got := drive(t, 500, 3500, b).worst(); got > 6*trip || b.Status().Devices[0].Fault == nil {
				t.Errorf("%s: a seal took %s, and the devices are %+v", hung, got, b.Status().Devices)
			}
		})
	}
}

func TestALateBatchGoesBeforeNewOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung, busy := &model{tps: 3000, latency: 8 * ms}, &model{tps: 3000, latency: 8 * ms}
		b := start(t, hsmpool.Options{InFlight: 2}, poolOf(t, 1, hung, busy))
		hung.hang(math.MaxInt)
		if got := drive(t, 2000, 2000, b).worst(); got > 5*8*ms {
			t.Errorf("a seal took %s", got)
		}
	})
}

func TestAHedgeThatHangsIsHedgedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		models := []*model{{tps: 3000, latency: 8 * ms}, {tps: 3000, latency: 8 * ms}, {tps: 3000, latency: 8 * ms}}
		b := gateway(t, models...)
		models[0].hang(math.MaxInt)
		models[1].hang(math.MaxInt)
		if got := drive(t, 1000, 1, b).worst(); got > 5*8*ms {
			t.Errorf("the seal took %s", got)
		}
	})
}

func TestOneHungCallDoesNotCloseTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{tps: 100, latency: 8 * ms}
		b := gateway(t, m)
		drive(t, 200, 100, b)
		m.hang(1)
		if got := drive(t, 200, 1000, b); got.p99() > 50*ms || got.worst() < 2*time.Second {
			t.Errorf("p99 is %s, and the hung batch took %s", got.p99(), got.worst())
		}
	})
}

func TestHealthyDevicesSignEachBatchOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, two := &model{tps: 3000, latency: 8 * ms, jitter: 0.3}, &model{tps: 3000, latency: 8 * ms, jitter: 0.3}
		b := start(t, hsmpool.Options{InFlight: 64, BatchSize: 1}, poolOf(t, 32, one, two))
		signed := func() (n int) {
			one.change(func() { two.change(func() { n = one.calls + two.calls }) })
			return n
		}
		before := signed()
		if drive(t, 1000, 900, b); signed()-before > 900+2 { // and an idle device's self-test
			t.Errorf("900 batches took %d signatures", signed()-before)
		}
	})
}

// The loser comes back after its batch's buffers have been used again, and must not be taken for a wrong signature.
func TestALateSignatureIsDroppedAndItsDeviceKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, quick := &model{tps: 3000, latency: 8 * ms, genuine: true}, &model{tps: 3000, latency: 8 * ms, genuine: true}
		b := start(t, hsmpool.Options{InFlight: 1}, poolOf(t, 2, slow, quick))
		slow.change(func() { slow.latency = 100 * ms })
		for range 40 {
			sealAll(t, b, public, 3)
			if device := b.Status().Devices[0]; device.Fault != nil || device.Idle+device.Busy != 2 {
				t.Fatalf("got %+v", device)
			}
		}
	})
}

func TestAClosedPoolLetsGoOnceItsHungCallsReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung, other, thaw := &model{tps: 3000, latency: ms}, &model{tps: 3000, latency: ms}, make(chan struct{})
		pool := poolOf(t, 2, hung, other)
		hung.change(func() { hung.hangs, hung.over = 1, thaw })
		_, err := pool.Sign(make([]byte, 32))
		if pool.Close(); err != nil || !hung.connected.Load() {
			t.Errorf("got %v, or it let go under a hung call", err)
		}
		close(thaw)
		if synctest.Wait(); hung.connected.Load() {
			t.Error("it still holds the device")
		}
	})
}

func TestASlowStartSaysWhatItWaitsFor(t *testing.T) {
	for login, want := range map[time.Duration]int{0: 0, 210 * ms: 3} {
		synctest.Test(t, func(t *testing.T) {
			var log testkit.Log
			m := &model{tps: 3000, latency: ms, login: login}
			testkit.Must(hsmpool.OpenPool(public, hsmpool.PoolOptions{Logger: log.Logger()}, m.member(32))).Close()
			if said := log.String(); strings.Count(said, "the start is waiting") != want || want > 0 && !strings.Contains(said, `device=model step="opening, logging in and testing session 5 of 32" waited=1s`) {
				t.Errorf("with logins of %s, the log is\n%s", login, said)
			}
		})
	}
}
