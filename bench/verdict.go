package bench

import (
	"errors"
	"fmt"
	"math"
	"strconv"
)

// missed says why the devices that were measured did not meet the target, if there is one.
func (r *hsmReport) missed() error {
	switch s := r.Sizing; {
	case s == nil:
	case s.Devices == 0:
		return errors.New("the target was missed: " + limits[s.Limit])
	case s.estimated():
		return fmt.Errorf("the target was missed: it needs about %d devices, with %d at hand", s.Devices, s.Share.Devices)
	case s.DevicesWithOneLost == 0, r.Failover != nil && !r.Failover.meets(s.Target):
		return errors.New("the target was missed with one device down")
	}
	return nil
}

var limits = map[string]string{
	limitHost:    "the limit is this host's CPU, and not the device",
	limitLatency: "the limit is the time of one signature, which more devices do not shorten",
	limitDevices: fmt.Sprintf("even %d devices are too few with these sessions and batch sizes", mostDevices),
}

func (s *sizing) estimated() bool { return s.Share.Devices < s.Devices }

func (t target) String() string {
	load := describeLoad(t.Rate)
	if t.Calls > 0 {
		load = fmt.Sprintf("%s events and %s calls a second (%s)", grouped(t.Events), grouped(t.Calls), load)
	}
	return fmt.Sprintf("%s within a p99 of %g ms", load, t.P99)
}

// Answer is the sizing in one sentence.
func (s *sizing) Answer() string {
	devices := counted(s.Devices, "device")
	switch {
	case s.Devices == 0:
		return "No count of devices: " + limits[s.Limit] + "."
	case s.estimated():
		return fmt.Sprintf("About %s, or %d with one down. Both are estimates.", devices, s.DevicesWithOneLost)
	case s.Failover == nil:
		return fmt.Sprintf("%s. With one down, %d is an estimate: there was no spare device to measure with.", devices, s.DevicesWithOneLost)
	case s.DevicesWithOneLost == 0:
		return fmt.Sprintf("%s. With one down, even %d missed the target.", devices, s.Failover.During.Devices)
	}
	return fmt.Sprintf("%s, or %d with one down.", devices, s.DevicesWithOneLost)
}

// Evidence is the measurements behind the Answer.
func (s *sizing) Evidence() []string {
	x := s.Share
	lines := []string{fmt.Sprintf("With %s, a load of %s gave %s.", x.setting, describeLoad(x.Offered), x.outcome())}
	if s.estimated() {
		lines = append(lines, fmt.Sprintf("That load is the share of %d in %d devices. The estimate assumes that the others would do as well.", x.Devices, s.Devices))
	}
	if s.Control != nil {
		lines = append(lines, fmt.Sprintf("With no device at all, and signatures that took no time, this host gave %s.", s.Control.outcome()))
	} else if s.Limit == limitHost && x.HostCPU >= busyHost {
		lines = append(lines, fmt.Sprintf("That took %.0f%% of this host's CPU.", 100*x.HostCPU))
	} else if s.Limit == limitHost {
		lines = append(lines, "Half as many devices carried nearly as much.")
	}
	if s.Limit == limitHost {
		lines = append(lines, "Measure on a larger or quieter host.")
	}
	if f := s.Failover; f != nil {
		lines = append(lines, f.String())
		if f.During.Sessions != s.SessionsPerDevice {
			lines = append(lines, fmt.Sprintf("That run had %d sessions on each device, as fewer had missed the target.", f.During.Sessions))
		}
	}
	return lines
}

func (x hsmResult) outcome() string {
	return fmt.Sprintf("%s seals/s with a p99 of %.1f ms and %s", grouped(int(math.Round(x.SealsPerSecond))), x.P99, counted(int(x.Errors), "error"))
}

func describeLoad(rate int) string {
	if rate == 0 {
		return "saturated"
	}
	return grouped(rate) + " seals/s"
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
