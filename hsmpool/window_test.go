package hsmpool_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

const ms = time.Millisecond

// bestFixed is the lowest p99 of any fixed number of sessions, each on a fresh device.
func bestFixed(t *testing.T, device func() *model, gateways, perSecond, seals int) time.Duration {
	best := time.Hour
	for _, sessions := range []int{1, 2, 4, 32} {
		m := device()
		var batchers []*hsmpool.Batcher
		for range gateways {
			batchers = append(batchers, fixed(t, sessions, m))
		}
		best = min(best, drive(t, perSecond, seals, batchers...).p99())
		for _, b := range batchers {
			b.Close()
		}
	}
	return best
}

func expectNear(t *testing.T, what any, got, best time.Duration) {
	t.Helper()
	t.Logf("%v: p99 %s, %.2f times the best fixed setting", what, got, float64(got)/float64(best))
	if got > best*3/2 {
		t.Errorf("%v: p99 is %s, and %s at the best fixed setting", what, got, best)
	}
}

func TestThePoolIsNearTheBestFixedSetting(t *testing.T) {
	for _, d := range []struct {
		tps     int
		latency time.Duration
		jitter  float64
	}{
		{100, 8 * ms, 0}, {100, ms, 0}, {100, 10 * ms, 0.2}, {100, 40 * ms, 0.1}, {300, 8 * ms, 0.1}, {1000, ms, 0.1}, {1000, 8 * ms, 0},
		{3000, 8 * ms, 0}, {3000, 8 * ms, 0.3}, {10_000, 2 * ms, 0.1}, {30_000, ms / 5, 0.3}, {30_000, 8 * ms, 0.1},
	} {
		device := func() *model { return &model{tps: d.tps, latency: d.latency, jitter: d.jitter} }
		for _, perSecond := range []int{50, 200, 2000} {
			seals := max(500, 3*perSecond/2)
			synctest.Test(t, func(t *testing.T) {
				best := bestFixed(t, device, 1, perSecond, seals)
				expectNear(t, []any{device(), perSecond}, drive(t, perSecond, seals, gateway(t, device())).p99(), best)
			})
		}
	}
}

func TestGatewaysThatShareADeviceDoNotOutbidEachOther(t *testing.T) {
	for _, gateways := range []int{2, 8} {
		synctest.Test(t, func(t *testing.T) {
			device := func() *model { return &model{tps: 100, latency: 8 * ms, jitter: 0.1} }
			shared := device()
			var batchers []*hsmpool.Batcher
			for range gateways {
				batchers = append(batchers, gateway(t, shared))
			}
			drive(t, 400, 16_000, batchers...) // time in which to drift
			expectNear(t, gateways, drive(t, 400, 4000, batchers...).p99(), bestFixed(t, device, gateways, 400, 1000))
		})
	}
}

func TestThePoolFollowsADeviceThatChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &model{tps: 3000, latency: 8 * ms}
		b := gateway(t, m)
		for _, next := range []*model{{tps: 100, latency: 8 * ms}, {tps: 100, latency: 60 * ms}, {tps: 100, latency: 8 * ms}, {tps: 3000, latency: 20 * ms}, {tps: 3000, latency: 2 * ms}} {
			m.change(func() { m.tps, m.latency = next.tps, next.latency })
			drive(t, 150, 6000, b)
			got := drive(t, 300, 1500, b).p99()
			expectNear(t, next, got, bestFixed(t, func() *model { return &model{tps: next.tps, latency: next.latency} }, 1, 300, 600))
		}
	})
}

func TestASlowDeviceDoesNotHoldUpAQuickOne(t *testing.T) {
	for _, slow := range []*model{{tps: 100, latency: 8 * ms}, {tps: 3000, latency: 100 * ms}} {
		synctest.Test(t, func(t *testing.T) {
			quick := func() *model { return &model{tps: 3000, latency: 8 * ms} }
			b := gateway(t, slow, quick())
			drive(t, 500, 500, b)
			expectNear(t, slow, drive(t, 500, 2000, b).p99(), bestFixed(t, quick, 1, 500, 500))
		})
	}
}

// While idle, a device answers in its latency, which says nothing of its rate.
func TestALoadAfterALongRestBuildsNoLongQueue(t *testing.T) {
	for _, m := range []*model{{tps: 100, latency: ms}, {tps: 10, latency: 8 * ms}} {
		synctest.Test(t, func(t *testing.T) {
			b := gateway(t, m)
			time.Sleep(time.Minute)
			if got, turn := drive(t, 200, 600, b).worst(), time.Second/time.Duration(m.tps); got > 5*turn {
				t.Errorf("%s: a seal took %s", m, got)
			}
		})
	}
}

func TestFullBatchesUseEverySession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, hsmpool.Options{InFlight: 32, BatchSize: 2}, poolOf(t, 32, &model{tps: 30_000, latency: 8 * ms}))
		if got := drive(t, 6000, 3000, b).p99(); got > 12*ms { // that takes 24 sessions from the start
			t.Errorf("p99 is %s", got)
		}
	})
}
