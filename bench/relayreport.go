package bench

import (
	"fmt"
	"io"
	"slices"
)

// A relayReport is the outcome of Relay.
type relayReport struct {
	Machine string `json:"machine"`
	Runs    int    `json:"runs"`
	// Seconds and EventBytes are the first that were asked for. Each result has its own.
	Seconds    float64 `json:"seconds"`
	EventBytes int     `json:"event_bytes"`
	// Encrypted says that qifeng-encrypted is among the relays.
	Encrypted bool `json:"encrypted"`
	TLCP      bool `json:"tlcp"`
	TLS       bool `json:"tls"`
	HTTP2     bool `json:"http2"`
	// Verification is the CPU time of one SM2 verification, taken between the measurements of calls.
	Verification float64       `json:"sm2_verification_us,omitempty"`
	Results      []relayResult `json:"results"`
	Skipped      []string      `json:"skipped,omitempty"`
}

// A relayResult is one relay on one workload, which has only the figures that suit it.
type relayResult struct {
	Workload   string  `json:"workload"`
	Relay      string  `json:"relay"`
	Streams    int     `json:"streams"`
	EventBytes int     `json:"event_bytes"`
	Seconds    float64 `json:"seconds"`

	CPUPerEvent    float64 `json:"cpu_us_per_event,omitempty"`
	CPUPerCall     float64 `json:"cpu_us_per_call,omitempty"`
	CPUOverNginx   float64 `json:"cpu_over_nginx,omitempty"`
	CPUOverHAProxy float64 `json:"cpu_over_haproxy,omitempty"`
	CPUOverTLS     float64 `json:"cpu_over_tls,omitempty"`
	// VerificationsAboveNginx is a call's CPU time less nginx's, in SM2 verifications.
	VerificationsAboveNginx float64 `json:"verifications_above_nginx,omitempty"`
	// Allocations are the gateway's, for each event or call.
	Allocations *float64 `json:"allocations,omitempty"`

	EventsPerSecond float64 `json:"events_per_second,omitempty"`
	CallsPerSecond  float64 `json:"calls_per_second,omitempty"`

	HandshakesPerSecond float64 `json:"handshakes_per_second,omitempty"`
	CPUPerHandshake     float64 `json:"cpu_us_per_handshake,omitempty"`
	RateOverTongsuo     float64 `json:"rate_over_tongsuo,omitempty"`

	// P50 and P99 are of events, or where there are calls, of the time to their answer or first event.
	P50 float64 `json:"p50_ms,omitempty"`
	P99 float64 `json:"p99_ms,omitempty"`

	MemoryPerStream float64 `json:"memory_kib_per_stream"`
	PeakMemory      float64 `json:"peak_memory_mib"`
	// Verified counts the events and answers whose signatures were checked, in all runs.
	Verified int64 `json:"verified_events"`

	Requests []outcome `json:"requests,omitempty"`
	// FloodStreams is how many the flooding partner held at the end.
	FloodStreams float64 `json:"flood_streams,omitempty"`
	// AllServed is the time until the last stream of a storm had its first event.
	AllServed float64 `json:"all_served_seconds,omitempty"`
}

// An outcome is the requests that fared alike, while a gateway was under pressure.
type outcome struct {
	Name      string  `json:"outcome"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms,omitempty"`
	P99       float64 `json:"p99_ms,omitempty"`
}

func (r *relayReport) skip(reason error) {
	if !slices.Contains(r.Skipped, reason.Error()) {
		r.Skipped = append(r.Skipped, reason.Error())
	}
}

// cpu is for an event or a call, whichever the workload counts.
func (r *relayResult) cpu() float64 { return r.CPUPerEvent + r.CPUPerCall }

func (r *relayResult) sameLoad(other relayResult) bool {
	return r.Workload == other.Workload && r.Streams == other.Streams && r.EventBytes == other.EventBytes && r.Seconds == other.Seconds
}

// resultOf returns a peer's under the same load, or an empty one.
func (r *relayReport) resultOf(peer string, load *relayResult) *relayResult {
	at := slices.IndexFunc(r.Results, func(other relayResult) bool { return other.Relay == peer && load.sameLoad(other) })
	if at < 0 {
		return new(relayResult)
	}
	return &r.Results[at]
}

func (r *relayReport) compareWithPeers() {
	for i := range r.Results {
		x := &r.Results[i]
		if overTLS := r.resultOf(tlsPeer, x).cpu(); overTLS > 0 {
			x.CPUOverTLS = x.cpu() / overTLS
		}
		if tongsuo := r.resultOf(tongsuoPeer, x).HandshakesPerSecond; tongsuo > 0 {
			x.RateOverTongsuo = x.HandshakesPerSecond / tongsuo
		}
		if haproxy := r.resultOf("haproxy", x).cpu(); haproxy > 0 {
			x.CPUOverHAProxy = x.cpu() / haproxy
		}
		if nginx := r.resultOf("nginx", x).cpu(); nginx > 0 {
			if x.CPUOverNginx = x.cpu() / nginx; x.CPUPerCall > 0 {
				x.VerificationsAboveNginx = (x.CPUPerCall - nginx) / r.Verification
			}
		}
	}
}

func (r *relayResult) figures() []*float64 {
	figures := []*float64{&r.CPUPerEvent, &r.CPUPerCall, &r.EventsPerSecond, &r.CallsPerSecond, &r.P50, &r.P99, &r.MemoryPerStream, &r.PeakMemory, &r.FloodStreams, &r.AllServed}
	figures = append(figures, &r.HandshakesPerSecond, &r.CPUPerHandshake)
	if r.Allocations != nil {
		figures = append(figures, r.Allocations)
	}
	for i := range r.Requests {
		figures = append(figures, &r.Requests[i].PerSecond, &r.Requests[i].P50, &r.Requests[i].P99)
	}
	return figures
}

func medians(runs []relayResult) relayResult {
	result := runs[0]
	for i, figure := range result.figures() {
		var values []float64
		for _, run := range runs {
			values = append(values, *run.figures()[i])
		}
		*figure = median(values)
	}
	for _, run := range runs[1:] {
		result.Verified += run.Verified
	}
	return result
}

// writeTable writes a table for each kind of workload that it has.
func (r *relayReport) writeTable(w io.Writer) error {
	row := func(load []string, cells ...string) []string { return slices.Concat(load, cells) }
	heading := []string{"workload", "relay", "streams", "bytes", "s"}
	peer, overPeer := "× nginx", func(x relayResult) float64 { return x.CPUOverNginx }
	if r.TLCP || r.HTTP2 {
		peer, overPeer = "× TLS", func(x relayResult) float64 { return x.CPUOverTLS }
	}
	decimals := map[bool]int{false: 1, true: 2}[r.TLCP || r.HTTP2]
	handshakes := [][]string{row(heading, "CPU µs/handshake", "handshakes/s", "× Tongsuo", "p50 ms", "p99 ms")}
	streams := [][]string{row(heading, "CPU µs/event", peer, "× HAProxy", "events/s", "p50 ms", "p99 ms", "allocs", "KiB/stream", "verified")}
	calls := [][]string{row(heading, "CPU µs/call", peer, "× HAProxy", "SM2 above", "calls/s", "p50 ms", "p99 ms", "allocs", "verified")}
	pressure := [][]string{row(heading, "what", "per second", "p50 ms", "p99 ms", "peak MiB", "flood's streams", "all served, s")}
	for _, x := range r.Results {
		load := []string{x.Workload, x.Relay, fmt.Sprint(x.Streams), fmt.Sprint(x.EventBytes), fmt.Sprint(x.Seconds)}
		p50, p99, allocations, verified := cell(x.P50, 2), cell(x.P99, 2), "-", cell(float64(x.Verified), 0)
		if x.Allocations != nil {
			allocations = fmt.Sprintf("%.3f", *x.Allocations)
		}
		switch {
		case x.Requests != nil:
			pressure = append(pressure, row(load, "events", cell(x.EventsPerSecond, 0), p50, p99, cell(x.PeakMemory, 0), cell(x.FloodStreams, 0), cell(x.AllServed, 1)))
			for _, o := range x.Requests {
				pressure = append(pressure, row(make([]string, len(load)), o.Name, fmt.Sprintf("%.0f", o.PerSecond), cell(o.P50, 2), cell(o.P99, 2), "", "", ""))
			}
		case x.HandshakesPerSecond > 0:
			handshakes = append(handshakes, row(load, cell(x.CPUPerHandshake, 0), cell(x.HandshakesPerSecond, 0), cell(x.RateOverTongsuo, 2), p50, p99))
		case x.CPUPerCall > 0:
			calls = append(calls, row(load, cell(x.CPUPerCall, 1), cell(overPeer(x), decimals), cell(x.CPUOverHAProxy, 1), cell(x.VerificationsAboveNginx, 2), cell(x.CallsPerSecond, 0), p50, p99, allocations, verified))
		default:
			streams = append(streams, row(load, cell(x.CPUPerEvent, 2), cell(overPeer(x), decimals), cell(x.CPUOverHAProxy, 1), cell(x.EventsPerSecond, 0), p50, p99, allocations, cell(x.MemoryPerStream, 1), verified))
		}
	}
	for _, table := range []struct {
		rows [][]string
		note string
	}{
		{streams, "Latency on flat is time spent queueing."},
		{calls, fmt.Sprintf("Latency on short is the time to the first event. One SM2 verification took %.1f µs of CPU.", r.Verification)},
		{handshakes, "Each is full and mutual. The clients share this machine with the server, and so bound the rate."},
		{pressure, "Calls are timed from when they were due. For offered, that is how late the load itself was."},
	} {
		if len(table.rows) > 1 {
			if err := writeTable(w, table.rows, []string{table.note, ""}); err != nil {
				return err
			}
		}
	}
	notes := r.method() + "\n"
	for _, reason := range r.Skipped {
		notes += "Skipped: " + reason + ".\n"
	}
	_, err := io.WriteString(w, notes)
	return err
}

func (r *relayReport) method() string {
	channel := "Plain HTTP"
	if r.TLCP {
		channel = "TLCP with client certificates, beside TLS 1.3"
	} else if r.TLS {
		channel = "TLS 1.3"
	}
	if r.HTTP2 {
		channel = "HTTP/2 over " + channel
	}
	return fmt.Sprintf("%s. %s, median of %d.", r.Machine, channel, r.Runs)
}
