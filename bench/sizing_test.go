package bench

import (
	"cmp"
	"strings"
	"testing"
)

// A lab stands in for measuring. Its devices make tps signatures a second, each in 10 ms.
type lab struct {
	tps, hostRate, atHand int
	hostCPU               float64 // in use whenever the host is the limit
	withDriver            int     // the host's rate then, if it is lower
}

func (l lab) measure(s setting, rate int) (hsmResult, error) {
	x, capacity := hsmResult{setting: s, Offered: rate, P50: 1, P99: 1}, l.hostRate
	if s.Devices > 0 {
		host := cmp.Or(l.withDriver, l.hostRate)
		capacity = min(host, s.Devices*min(l.tps, 100*s.Sessions)*s.Batch)
		x.P50, x.P99 = 10, 10+1000*float64(s.Sessions)/float64(l.tps) // sessions beyond its speed only queue
		if capacity == host && rate > host {
			x.HostCPU = l.hostCPU
		}
	}
	x.SealsPerSecond, x.Carried = float64(min(rate, capacity)), rate <= capacity
	return x, nil
}

func (l lab) size(t *testing.T, goal target, batches ...int) *hsmReport {
	s := &sizer{sizing: sizing{Target: goal}, sessions: []int{1, 8, 32}, batches: batches, atHand: l.atHand}
	s.measure = func(at setting, rate int) (hsmResult, error) {
		if at.Devices > l.atHand {
			t.Errorf("it measured %s", at)
		}
		return l.measure(at, rate)
	}
	s.failOver = func(at setting, rate int) (*failover, error) {
		before, _ := s.measure(at, rate)
		during, _ := l.measure(setting{at.Devices - 1, at.Sessions, at.Batch}, rate*21/20) // with a backlog
		during.setting = at
		return &failover{Before: before, During: during, After: during}, nil
	}
	if err := s.run(); err != nil {
		t.Fatal(err)
	}
	return &hsmReport{Sizing: &s.sizing}
}

func TestSizing(t *testing.T) {
	const plenty = 1 << 30
	for name, c := range map[string]struct {
		lab
		rate, batch       int
		p99               float64
		devices, sessions int
		missed            bool
		answer            string
	}{
		"one session where 32 would queue":  {lab{tps: 100, hostRate: plenty, atHand: 16}, 54_000, 1024, 50, 1, 1, false, "1 device, or 2 with one down."},
		"more sessions before more devices": {lab{tps: 3000, hostRate: plenty, atHand: 16}, 54_000, 32, 50, 1, 32, false, "1 device, or 2 with one down."},
		"a bisection":                       {lab{tps: 100, hostRate: plenty, atHand: 16}, 480_000, 1024, 50, 5, 1, false, "5 devices, or 6 with one down."},
		"no room for a backlog":             {lab{tps: 100, hostRate: plenty, atHand: 16}, 102_000, 1024, 50, 1, 1, false, "1 device, or 3 with one down."},
		"a failover that misses":            {lab{tps: 100, hostRate: plenty, atHand: 2}, 102_000, 1024, 50, 1, 1, true, "even 2 missed"},
		"no spare":                          {lab{tps: 100, hostRate: plenty, atHand: 1}, 54_000, 1024, 50, 1, 1, false, "2 is an estimate"},
		"too few at hand":                   {lab{tps: 100, hostRate: plenty, atHand: 2}, 480_000, 1024, 50, 5, 1, true, "About 5 devices"},
		"too many":                          {lab{tps: 100, hostRate: plenty, atHand: 1}, 54_000, 1, 50, 0, 0, true, "even 64 devices"},
		"a slow signature":                  {lab{tps: 3000, hostRate: plenty, atHand: 16}, 100, 1024, 5, 0, 0, true, "the time of one signature"},
		"a slow tail":                       {lab{tps: 100, hostRate: plenty, atHand: 16}, 100, 1024, 15, 0, 0, true, "the time of one signature"},
		"a host too slow with no device":    {lab{tps: 30_000, hostRate: 700_000, atHand: 1}, 3_000_000, 1024, 50, 0, 0, true, "this host's CPU"},
		"a host that the driver fills":      {lab{tps: 30_000, hostRate: plenty, withDriver: 700_000, hostCPU: 0.95, atHand: 1}, 900_000, 1024, 50, 0, 0, true, "this host's CPU"},
		"a host that others fill":           {lab{tps: 30_000, hostRate: plenty, withDriver: 700_000, hostCPU: 0.5, atHand: 16}, 900_000, 1024, 50, 0, 0, true, "this host's CPU"},
	} {
		report := c.size(t, target{Rate: c.rate, P99: c.p99}, distinct([]int{1, c.batch})...)
		s := report.Sizing
		if s.Devices != c.devices || s.SessionsPerDevice != c.sessions || !strings.Contains(s.Answer(), c.answer) || (report.missed() != nil) != c.missed {
			t.Errorf("%s: %s %v %+v", name, s.Answer(), report.missed(), s)
		}
		if c.devices == 0 && s.DevicesWithOneLost != 0 || c.devices > 0 && !s.Target.metBy(s.Share) {
			t.Errorf("%s: the evidence is %+v", name, s)
		}
	}
}

func TestSizingTriesSmallerBatchesWhenLargeOnesAreSlow(t *testing.T) {
	s := &sizer{sizing: sizing{Target: target{Rate: 100, P99: 50}}, sessions: []int{1}, batches: []int{1, 32, 1024}, atHand: 1}
	s.measure = func(at setting, rate int) (hsmResult, error) {
		return hsmResult{setting: at, Offered: rate, Carried: true, P99: float64(at.Batch)}, nil
	}
	if err := s.run(); err != nil || s.Devices != 1 || s.Batch != 32 {
		t.Errorf("got %+v, %v", s.sizing, err)
	}
}

func TestTheKnee(t *testing.T) {
	for _, c := range []struct {
		p99s    []float64 // at 1, 2, 3 and so on a second; 0 was not carried
		knee    int
		reached bool
	}{
		{[]float64{10, 12, 25, 80, 0}, 3, true},
		{[]float64{10, 90, 12, 0}, 3, true},
		{[]float64{10, 12}, 2, false},
		{[]float64{0, 0}, 0, true},
	} {
		var points []hsmResult
		for i, p99 := range c.p99s {
			points = append(points, hsmResult{Offered: i + 1, P99: p99, Carried: p99 > 0})
		}
		if got := newCurve(points); got.Knee != c.knee || got.KneeReached != c.reached {
			t.Errorf("%v: %s", c.p99s, got.describeKnee())
		}
	}
}
