package bench

import (
	"fmt"
	"slices"
)

// A target is a load to be carried.
type target struct {
	Rate int     `json:"seals_per_second"`
	P99  float64 `json:"p99_ms"`
}

// A sizing is what it takes to meet a target, when devices share the load evenly.
type sizing struct {
	Target target `json:"target"`
	// Devices is 0 if no number of them meets the target.
	Devices            int `json:"devices"`
	DevicesWithOneLost int `json:"devices_with_one_lost"`
	SessionsPerDevice  int `json:"sessions_per_device"`
	// Share is one device's measurement at its share of the load. If the target
	// is out of reach, it is the measurement that showed so.
	Share hsmResult `json:"share"`
}

const (
	mostDevices = 64
	leastShare  = 50 // seals a second; with fewer, a p99 means little
)

// size searches by measuring one device at its share of the load: first for the
// fewest devices, and then for the fewest sessions.
func size(goal target, sessions []int, measure func(sessions, rate int) (hsmResult, error)) (*sizing, error) {
	sessions = slices.Compact(slices.Sorted(slices.Values(sessions)))
	s := &sizing{Target: goal}
	var err error
	meets := func(devices, sessions int) bool {
		var result hsmResult
		share := (goal.Rate + devices - 1) / devices
		if err == nil {
			result, err = measure(sessions, share)
		}
		// Batches land whole, so the count may lag by about one p99.
		ok := err == nil && result.Errors == 0 && result.P99 <= goal.P99 && result.SealsPerSecond >= 0.95*float64(share)
		if ok {
			s.Devices, s.DevicesWithOneLost, s.SessionsPerDevice = devices, devices+1, sessions
		}
		if ok || s.Devices == 0 {
			s.Share = result
		}
		return ok
	}

	most, limit := sessions[len(sessions)-1], min(mostDevices, goal.Rate/leastShare)
	if !meets(1, most) && (limit < 2 || !meets(limit, most)) {
		return s, err
	}
	for tooFew := 1; s.Devices-tooFew > 1 && err == nil; {
		if middle := (tooFew + s.Devices) / 2; !meets(middle, most) {
			tooFew = middle
		}
	}
	for _, fewer := range sessions[:len(sessions)-1] {
		if meets(s.Devices, fewer) {
			break
		}
	}
	return s, err
}

// Advice puts the sizing in words.
func (s *sizing) Advice() string {
	goal := fmt.Sprintf("%d seals/s within a p99 of %g ms", s.Target.Rate, s.Target.P99)
	share := fmt.Sprintf("%.0f seals/s with a p99 of %.1f ms and %d errors, at batch %d", s.Share.SealsPerSecond, s.Share.P99, s.Share.Errors, s.Share.Batch)
	if s.Devices == 0 {
		return fmt.Sprintf("%s is out of reach with these settings. With the load spread as thin as was tried, a device gave %s.", goal, share)
	}
	return fmt.Sprintf("%s needs %d device(s) with %d sessions each, or %d to hold with one lost. At its share, driven by this machine alone, a device gave %s.",
		goal, s.Devices, s.SessionsPerDevice, s.DevicesWithOneLost, share)
}
