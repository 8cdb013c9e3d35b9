// Package bench is behind "qifeng bench". docs/performance.md gives the method.
// Its Go names serve that command only; scripts should read the JSON.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// RelayOptions choose what Relay measures.
type RelayOptions struct {
	// Qifeng is the path of the qifeng binary.
	Qifeng            string
	Workloads, Relays []string
	Duration          time.Duration
	Runs              int
	// Streams, if not zero, replaces each workload's own number.
	Streams  int
	Encrypt  bool
	Progress io.Writer
}

// A workload is a number of MCP progress streams, and how they flow.
type workload struct {
	name    string
	streams int
	// interval is the time between a stream's events: flatOut, or never for
	// streams that fall silent after their first.
	interval time.Duration
}

const (
	flatOut time.Duration = 0
	never   time.Duration = -1

	warmUp = time.Second
)

var workloads = map[string]workload{
	"flat":  {"flat", 64, flatOut},
	"paced": {"paced", 1000, 100 * time.Millisecond},
	"idle":  {"idle", 5000, never},
}

// Relay measures each relay on each workload, in a process of its own. Relays
// take turns within a run, so that the machine's drift hits all alike.
func Relay(ctx context.Context, options RelayOptions) (*RelayReport, error) {
	if options.Duration <= 0 || options.Runs < 1 || options.Streams < 0 {
		return nil, errors.New("the duration, runs and streams must be positive")
	}
	report := &RelayReport{Machine: describeMachine(), Runs: options.Runs, Seconds: options.Duration.Seconds(), EventBytes: eventBytes, Encrypted: options.Encrypt}
	var relays []*peer
	for _, name := range options.Relays {
		if p, err := findPeer(name, options.Qifeng); err != nil {
			report.Skipped = append(report.Skipped, err.Error())
		} else {
			relays = append(relays, p)
		}
	}
	done, total := 0, len(options.Workloads)*options.Runs*len(relays)
	for _, name := range options.Workloads {
		w, known := workloads[name]
		if !known {
			return nil, fmt.Errorf("unknown workload %q", name)
		}
		w.streams = cmp.Or(options.Streams, w.streams)
		runs := make([][]RelayResult, len(relays))
		for range options.Runs {
			for i, relay := range relays {
				done++
				_, _ = fmt.Fprintf(options.Progress, "[%d/%d] %s through %s\n", done, total, w.name, relay.name)
				result, err := measureRelay(ctx, relay, w, options)
				if err != nil {
					return nil, fmt.Errorf("%s through %s: %w", w.name, relay.name, err)
				}
				runs[i] = append(runs[i], result)
			}
		}
		report.add(runs)
	}
	return report, nil
}

func measureRelay(ctx context.Context, relay *peer, w workload, options RelayOptions) (result RelayResult, err error) {
	if err := reserveDescriptors(2*w.streams + 200); err != nil {
		return result, err
	}
	dir, err := os.MkdirTemp("", "qifeng-bench-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	source, err := startSource(w)
	if err != nil {
		return result, err
	}
	defer source.close()
	process, err := relay.start(ctx, dir, source.address(), w.streams, options.Encrypt)
	if err != nil {
		return result, err
	}
	defer process.stop()

	empty, err := process.usage()
	if err != nil {
		return result, err
	}
	load := newLoad(ctx, process.partner, relay.verify, w)
	defer load.close()
	if err := load.open(); err != nil {
		return result, process.explain(err)
	}
	source.release()

	_ = sleep(load.ctx, warmUp) // the next sleep reports a failure
	before, beforeErr := process.usage()
	first, start := load.beginMeasuring(), time.Now()
	loadErr := sleep(load.ctx, options.Duration)
	after, afterErr := process.usage()
	events, elapsed := load.events()-first, time.Since(start)
	if err := cmp.Or(loadErr, beforeErr, afterErr); err != nil {
		return result, process.explain(err)
	}

	result = RelayResult{
		Workload: w.name, Relay: relay.name, Streams: w.streams,
		MemoryPerStream: float64(after.resident-empty.resident) / float64(w.streams) / 1024,
		Verified:        load.verified.Load(),
	}
	if w.interval != never {
		if events == 0 {
			return result, errors.New("no event arrived during the measurement")
		}
		result.EventsPerSecond = float64(events) / elapsed.Seconds()
		result.CPUPerEvent = float64(after.cpu-before.cpu) / float64(time.Microsecond) / float64(events)
		result.P50, result.P99 = load.latency.quantile(0.5), load.latency.quantile(0.99)
	}
	return result, nil
}
