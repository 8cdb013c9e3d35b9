package bench

import (
	"slices"
	"time"
)

// sealsPerCall covers the head and the end of a stream. A whole answer needs only one.
const sealsPerCall = 2

// A target is a load to be carried.
type target struct {
	Events int     `json:"events_per_second"`
	Calls  int     `json:"calls_per_second"`
	Rate   int     `json:"seals_per_second"`
	P99    float64 `json:"p99_ms"`
}

func (t target) metBy(x hsmResult) bool { return x.Carried && x.P99 <= t.P99 }

// What keeps a target out of reach.
const (
	limitHost    = "host"    // this machine's CPU
	limitLatency = "latency" // the time of one signature
	limitDevices = "devices" // even mostDevices are too few
)

// A sizing is what it takes to meet a target.
type sizing struct {
	Target target `json:"target"`
	// Devices is 0 if no number of them was found to meet the target. Limit then says why.
	Devices           int    `json:"devices"`
	Limit             string `json:"limit,omitempty"`
	SessionsPerDevice int    `json:"sessions_per_device"`
	Batch             int    `json:"batch"`
	// Share is the measurement that met the target, or else came closest. If it has fewer devices
	// than are needed, it is of those at hand, under their share of the load.
	Share hsmResult `json:"share"`
	// DevicesWithOneLost is 0 if every failover missed the target. Without a Failover, it is one more than Devices.
	DevicesWithOneLost int       `json:"devices_with_one_lost"`
	Failover           *failover `json:"failover,omitempty"`
	// Control is the whole load with no device, if that showed the host to be the limit.
	Control *hsmResult `json:"control,omitempty"`
}

const (
	mostDevices = 64
	lightLoad   = 20   // seals a second
	busyHost    = 0.85 // of its CPU
)

// A sizer finds a sizing by measuring.
type sizer struct {
	sizing
	sessions, batches []int // rising
	atHand            int
	measure           func(setting, int) (hsmResult, error)
	failOver          func(setting, int) (*failover, error)
}

func (r *hsmRun) size(report *hsmReport) error {
	if r.TargetP99 == 0 {
		return nil
	}
	s := &sizer{
		sessions: distinct(r.Sessions), batches: distinct(r.Batches), atHand: r.atHand, failOver: r.failOver,
		measure: func(s setting, rate int) (hsmResult, error) { return r.measure("sizing", s, rate) },
	}
	s.Target = target{r.TargetRate, r.TargetCalls, r.TargetRate + sealsPerCall*r.TargetCalls, float64(r.TargetP99) / float64(time.Millisecond)}
	report.Sizing = &s.sizing
	return s.run()
}

// run doubles the devices until they meet the target or stop helping, and then bisects.
func (s *sizer) run() (err error) {
	var tooFew int
	var previous hsmResult
	for devices := 1; ; tooFew, devices = devices, 2*devices {
		if s.Share, err = s.try(devices); err != nil {
			return err
		} else if s.Target.metBy(s.Share) {
			s.Devices = devices
			break
		}
		if s.Limit, err = s.findLimit(devices, previous); err != nil || s.Limit != "" {
			return err
		}
		previous = s.Share
	}
	for s.Devices-tooFew > 1 {
		middle := (tooFew + s.Devices) / 2
		x, err := s.try(middle)
		if err != nil {
			return err
		} else if s.Target.metBy(x) {
			s.Devices, s.Share = middle, x
		} else {
			tooFew = middle
		}
	}
	s.SessionsPerDevice, s.Batch = s.Share.Sessions, s.Share.Batch
	return s.addSpare()
}

// try returns the first setting with which so many devices meet the target, by the fewest
// sessions and then the largest batch. If none does, it returns the closest.
func (s *sizer) try(devices int) (closest hsmResult, err error) {
	used := min(devices, s.atHand)
	share := (s.Target.Rate*used + devices - 1) / devices
	for _, sessions := range s.sessions {
		for _, batch := range slices.Backward(s.batches) {
			x, err := s.measure(setting{used, sessions, batch}, share)
			if err != nil || s.Target.metBy(x) {
				return x, err
			}
			if closest.Offered == 0 || x.betterThan(closest, 1) {
				closest = x
			}
			if !x.Carried { // smaller batches carry less
				break
			}
		}
	}
	return closest, nil
}

// betterThan compares the latency of loads that were carried, and otherwise how much of each was.
func (x hsmResult) betterThan(y hsmResult, factor float64) bool {
	if x.Carried || y.Carried {
		return x.Carried && (!y.Carried || factor*x.P99 < y.P99)
	}
	return x.SealsPerSecond/float64(x.Offered) > factor*y.SealsPerSecond/float64(y.Offered)
}

// findLimit says why more devices would not mend the miss in Share, or returns "" if they may.
func (s *sizer) findLimit(devices int, withHalf hsmResult) (string, error) {
	if devices == 1 {
		light, err := s.measure(s.Share.setting, min(lightLoad, s.Target.Rate))
		if err != nil || light.P50 > s.Target.P99 {
			s.Share = light
			return limitLatency, err
		}
		control, err := s.measure(setting{0, slices.Max(s.sessions), slices.Max(s.batches)}, s.Target.Rate)
		if err != nil || !s.Target.metBy(control) {
			s.Control = &control
			return limitHost, err
		}
	}
	stalled := devices > 1 && !s.Share.betterThan(withHalf, 1.1)
	switch {
	case s.Share.HostCPU >= busyHost, stalled && !s.Share.Carried:
		return limitHost, nil
	case stalled:
		return limitLatency, nil
	case devices >= mostDevices:
		return limitDevices, nil
	}
	return "", nil
}

// addSpare finds how many devices hold the target while one of them is lost. What just
// carries the load may not also clear a failover's backlog, so it tries more sessions, and a second spare.
func (s *sizer) addSpare() (err error) {
	if s.Devices >= s.atHand {
		s.DevicesWithOneLost = s.Devices + 1
	}
	for devices := s.Devices + 1; devices <= min(s.Devices+2, s.atHand); devices++ {
		for _, sessions := range distinct([]int{s.SessionsPerDevice, slices.Max(s.sessions)}) {
			if s.Failover, err = s.failOver(setting{devices, sessions, s.Batch}, s.Target.Rate); err != nil {
				return err
			} else if s.Failover.meets(s.Target) {
				s.DevicesWithOneLost = devices
				return nil
			}
		}
	}
	return nil
}
