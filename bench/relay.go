package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

// RelayOptions choose what Relay measures: every combination of the lists.
type RelayOptions struct {
	// Qifeng is the path of a qifeng binary of this version.
	Qifeng string
	// Workloads and Relays take the names that "qifeng bench relay" does.
	Workloads, Relays []string
	Durations         []time.Duration
	// Streams, if not empty, replace each workload's own number.
	Streams    []int
	EventBytes []int
	// Runs is how often to repeat. The report has the medians.
	Runs int
	TLS  bool
	// TLCP has the clients speak mutual TLCP. The gateway under TLS is then measured beside them, and so are
	// the handshakes of Tongsuo's server, if Tongsuo is the path of its openssl program.
	TLCP    bool
	Tongsuo string
	// HTTP2 has the clients share HTTP/2 connections, as an adapter does, over TLS unless TLCP is set. The gateway under TLS is measured beside them.
	HTTP2 bool
	// Progress, if not nil, gets a line for each measurement.
	Progress io.Writer
}

const minEventBytes, maxEventBytes = 100, 4 << 20

func (o *RelayOptions) check() error {
	if len(o.Durations) == 0 || slices.Min(o.Durations) <= 0 || o.Runs < 1 || len(o.Streams) > 0 && slices.Min(o.Streams) < 1 {
		return errors.New("the duration, runs and streams must be positive")
	}
	if len(o.EventBytes) == 0 || slices.Min(o.EventBytes) < minEventBytes || slices.Max(o.EventBytes) > maxEventBytes {
		return fmt.Errorf("an event has from %d bytes to %d MiB", minEventBytes, maxEventBytes>>20)
	}
	return nil
}

// variants returns a workload at each of the chosen sizes.
func (o *RelayOptions) variants(name string, report *relayReport) (all []workload, err error) {
	w, known := workloads[name]
	if !known {
		return nil, fmt.Errorf("unknown workload %q", name)
	}
	w.name, w.http2 = name, o.HTTP2
	counts := o.Streams
	w.tlcp = o.TLCP
	if len(counts) == 0 {
		if most := (config.Descriptors() - spareDescriptors) / 2; w.storms && w.streams > most {
			report.skip(fmt.Errorf("%d of the %d streams of %s, for lack of file descriptors", w.streams-most, w.streams, name))
			w.streams = most
		}
		counts = []int{w.streams}
	}
	for _, w.streams = range counts {
		for _, w.eventBytes = range o.EventBytes {
			for _, w.duration = range o.Durations {
				all = append(all, w)
			}
		}
	}
	return all, nil
}

// A pairing is one row of the report.
type pairing struct {
	workload workload
	relay    *peer
}

// plan returns each workload's pairings, and notes in the report what it leaves out.
func (o *RelayOptions) plan(report *relayReport) (groups [][]pairing, err error) {
	var relays []*peer
	names := o.Relays
	if o.TLCP || o.HTTP2 {
		names = append(slices.Clone(names), tlsPeer)
	}
	for _, name := range names {
		if p, err := findPeer(name, o.Qifeng); err != nil {
			report.skip(err)
		} else {
			relays, report.Encrypted = append(relays, p), report.Encrypted || p.encrypt
		}
	}
	if slices.ContainsFunc(o.Workloads, func(name string) bool { return workloads[name].suite != 0 }) {
		if p, err := findTongsuo(o.Tongsuo); err != nil {
			report.skip(err)
		} else {
			relays = append(relays, p)
		}
	}
	for _, name := range o.Workloads {
		variants, err := o.variants(name, report)
		if err != nil {
			return nil, err
		}
		var group []pairing
		for _, w := range variants {
			for _, relay := range relays {
				if err := w.obstacle(relay); err != nil {
					report.skip(err)
				} else {
					group = append(group, pairing{w, relay})
				}
			}
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// Relay measures each relay on each workload, in a process of its own. A workload's
// relays and sizes take turns within a run, so that the machine's drift hits all alike.
func Relay(ctx context.Context, options RelayOptions) (*Report, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	options.TLS = options.TLS || options.HTTP2 && !options.TLCP
	report := &relayReport{Machine: describeMachine(), Runs: options.Runs, Seconds: options.Durations[0].Seconds(), EventBytes: options.EventBytes[0], TLS: options.TLS}
	report.TLCP, report.HTTP2 = options.TLCP, options.HTTP2
	groups, err := options.plan(report)
	if err != nil {
		return nil, err
	}
	var verifications []float64
	done, total := 0, options.Runs*len(slices.Concat(groups...))
	for _, group := range groups {
		runs := make([][]relayResult, len(group))
		for range options.Runs {
			for i, p := range group {
				done++
				tell(options.Progress, "[%d/%d] %s through %s", done, total, p.workload, p.relay.name)
				result, err := runTrial(ctx, p, options.TLS)
				if err == nil && result.CPUPerCall > 0 {
					var cost float64
					cost, err = verificationCost()
					verifications = append(verifications, cost)
				}
				if err != nil {
					return nil, fmt.Errorf("%s through %s: %w", p.workload, p.relay.name, cmp.Or(ctx.Err(), err))
				}
				runs[i] = append(runs[i], result)
			}
		}
		for _, results := range runs {
			report.Results = append(report.Results, medians(results))
		}
	}
	if len(verifications) > 0 {
		report.Verification = median(verifications)
	}
	report.compareWithPeers()
	return render(report, report.writeSVG)
}
