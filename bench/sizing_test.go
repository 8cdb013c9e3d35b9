package bench

import "testing"

// model is a device whose sessions carry 1,000 seals a second each, and whose
// p99 climbs from 10 ms as they fill up.
func model(sessions, rate int) (hsmResult, error) {
	capacity := float64(sessions) * 1000
	carried := min(float64(rate), capacity)
	return hsmResult{Sessions: sessions, SealsPerSecond: carried, P99: 10 / (1.0001 - carried/capacity)}, nil
}

func TestSizingFindsTheFewestDevicesAndThenSessions(t *testing.T) {
	for _, c := range []struct {
		target            target
		devices, sessions int
	}{
		{target{400, 20}, 1, 1},
		{target{3000, 20}, 1, 8},
		{target{16_000, 20}, 1, 32},
		{target{17_000, 20}, 2, 32},
		{target{200_000, 20}, 13, 32},
		{target{200_000, 100}, 7, 32},
		{target{200_000, 9}, 0, 0},
		{target{10, 9}, 0, 0},
	} {
		s, err := size(c.target, []int{32, 1, 8}, model)
		if err != nil || s.Devices != c.devices || s.SessionsPerDevice != c.sessions {
			t.Errorf("%+v: got %+v, %v", c.target, s, err)
		}
		if c.devices > 0 && (s.DevicesWithOneLost != c.devices+1 || s.Share.Sessions != c.sessions || s.Share.P99 > c.target.P99) {
			t.Errorf("%+v: the evidence is %+v", c.target, s)
		}
	}
}
