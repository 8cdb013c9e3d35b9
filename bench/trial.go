package bench

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	warmUp      = time.Second
	verifyOneIn = 64 // streams or calls; all are checked for order and content
	stallLimit  = 2 * time.Minute
	// spareDescriptors are needed besides the two of each connection.
	spareDescriptors = 200
)

// A trial is one measurement: a source, a fresh relay, and their clients.
type trial struct {
	workload
	relay      *peer
	deployment *deployment
	source     *source
	expected   answers // as the clients get them
	// partner is whose streams and calls are measured.
	partner *partner

	ctx     context.Context
	fail    context.CancelCauseFunc
	clients sync.WaitGroup

	received []paddedCounter // events, by stream
	verified atomic.Int64
	tallies  atomic.Pointer[tallies]
}

// tallies hold the latencies of one window, by outcome.
type tallies struct {
	events, accepted                       histogram
	offered, shed, cut, unsent             histogram
	floodOpened, floodRefused, floodForged histogram
}

func runTrial(ctx context.Context, p pairing, secure bool) (result relayResult, err error) {
	if err := reserveDescriptors(2*p.workload.connections() + spareDescriptors); err != nil {
		return result, err
	}
	dir, err := os.MkdirTemp("", "qifeng-bench-")
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	t := &trial{workload: p.workload, relay: p.relay}
	t.tallies.Store(new(tallies))
	if t.source, err = startSource(t.workload, t.relay.hasOlderUpstream()); err != nil {
		return result, err
	}
	defer t.source.close()
	if t.expected = t.source.answers; t.relay.hasOlderClients() && t.a2a {
		t.expected.result = t.expected.result.olderA2A()
	} else if t.relay.hasOlderClients() {
		t.expected = t.expected.older("1")
	}
	if t.deployment, err = t.relay.start(ctx, dir, t.source.listener.Addr().String(), t.workload, secure); err != nil {
		return result, err
	}
	defer t.deployment.stop()
	t.partner = cmp.Or(t.deployment.second, t.deployment.first)
	empty, err := t.deployment.usage()
	if err != nil {
		return result, err
	}

	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer t.clients.Wait()
	defer t.fail(nil)
	result = relayResult{Workload: t.name, Relay: t.relay.name, Streams: t.streams, EventBytes: t.eventBytes, Seconds: t.duration.Seconds()}
	if err := t.drive(t, &result); err != nil {
		return result, t.deployment.measured.Explain(err)
	}
	loaded, err := t.deployment.usage()
	if !t.sessions {
		result.MemoryPerStream = t.kibEach(loaded.resident - empty.resident)
	}
	result.PeakMemory, result.Verified = float64(loaded.peak)/(1<<20), t.verified.Load()
	return result, err
}

func (t *trial) kibEach(bytes int) float64 { return float64(bytes) / float64(t.streams) / 1024 }

// spawn runs a client, whose error fails the trial.
func (t *trial) spawn(client func() error) {
	t.clients.Go(func() {
		if err := client(); err != nil {
			t.fail(err)
		}
	})
}

// failAfter fails the trial unless the result is called in time.
func (t *trial) failAfter(limit time.Duration, reason string) (done func() bool) {
	return time.AfterFunc(limit, func() { t.fail(errors.New(reason)) }).Stop
}

func (t *trial) warmUp() time.Duration { return min(warmUp, t.duration) }

// A window is what happened during one measured stretch of a trial.
type window struct {
	*tallies
	elapsed, cpu          time.Duration
	received, allocations int64
}

func (w *window) perSecond(count int64) float64 { return float64(count) / w.elapsed.Seconds() }

// measure warms up, and watches for the trial's duration: or longer, until each awaited thing has happened.
func (t *trial) measure(awaited ...func(*tallies) *histogram) (*window, error) {
	_ = sleep(t.ctx, t.warmUp()) // the next sleep reports a failure
	w := &window{tallies: new(tallies)}
	allocated, allocatedErr := t.deployment.allocations()
	before, beforeErr := t.deployment.usage()
	received, start := t.eventsReceived(), clock()
	t.tallies.Store(w.tallies)

	loadErr := sleep(t.ctx, t.duration)
	defer t.failAfter(stallLimit, "nothing arrived during the measurement")()
	for _, thing := range awaited {
		for loadErr == nil && thing(w.tallies).count() == 0 {
			loadErr = sleep(t.ctx, 10*time.Millisecond)
		}
	}
	for loadErr == nil && t.verifies(0) && t.verified.Load() == 0 {
		loadErr = sleep(t.ctx, 10*time.Millisecond)
	}
	after, afterErr := t.deployment.usage()
	// In a short window, all that arrived may have been in the sockets already.
	for len(awaited) > 0 && after.cpu == before.cpu && cmp.Or(loadErr, afterErr) == nil {
		loadErr = sleep(t.ctx, 10*time.Millisecond)
		after, afterErr = t.deployment.usage()
	}

	t.tallies.Store(new(tallies))
	w.received, w.elapsed, w.cpu = t.eventsReceived()-received, clock()-start, after.cpu-before.cpu
	total, totalErr := t.deployment.allocations()
	w.allocations = total - allocated
	return w, cmp.Or(loadErr, allocatedErr, beforeErr, afterErr, totalErr)
}

func anEvent(t *tallies) *histogram  { return &t.events }
func aForgery(t *tallies) *histogram { return &t.floodForged }
func aCall(t *tallies) *histogram    { return &t.accepted }

// allocationsPer returns nil for a relay that does not count them.
func (t *trial) allocationsPer(w *window, count int64) *float64 {
	if t.deployment.counter == "" {
		return nil
	}
	return new(float64(w.allocations) / float64(count))
}
