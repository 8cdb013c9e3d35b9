package status

import (
	"slices"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
)

const (
	sampleInterval = 2 * time.Second
	maxSamples     = int(5 * time.Minute / sampleInterval)
)

// A Sample is the interval that ended at its time. Rates are a second, and latencies in seconds.
type Sample struct {
	Time       time.Time `json:"time"`
	Events     float64   `json:"events"`
	Signatures float64   `json:"signatures"`
	Calls      float64   `json:"calls"`
	Refusals   float64   `json:"refusals"`
	// These are nil for an interval in which nothing was timed.
	CallP50   *float64 `json:"call_p50"`
	CallP99   *float64 `json:"call_p99"`
	SignP99   *float64 `json:"sign_p99"`
	LedgerLag float64  `json:"ledger_lag"`
}

// A reading is the totals since the start.
type reading struct {
	at               time.Time
	events, refusals float64
	calls, signs     distribution
	ledgerLag        time.Duration
	streams          map[string]int // by app
}

func (m *Monitor) read(s State) reading {
	r := reading{
		at: time.Now(), events: float64(s.Events), ledgerLag: m.ledgerLag(), streams: map[string]int{},
		calls: make(distribution, len(seconds)+1), signs: make(distribution, len(seconds)+1),
	}
	families, _ := m.registry.Gather() // only a collector of one's own can fail
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			switch family.GetName() {
			case refusals:
				r.refusals += metric.GetCounter().GetValue()
			case callSeconds:
				r.calls.add(metric.GetHistogram())
			case signSeconds:
				r.signs.add(metric.GetHistogram())
			case streamsOpen:
				r.streams[metric.GetLabel()[0].GetValue()] = int(metric.GetGauge().GetValue())
			}
		}
	}
	return r
}

// A distribution counts what took up to each of seconds, and then everything.
type distribution []float64

func (d distribution) total() float64 { return d[len(seconds)] }

func (d distribution) add(h *dto.Histogram) {
	for i, bucket := range h.GetBucket() {
		d[i] += float64(bucket.GetCumulativeCount())
	}
	d[len(seconds)] += float64(h.GetSampleCount())
}

func (d distribution) since(earlier distribution) distribution {
	d = slices.Clone(d)
	for i := range d {
		d[i] -= earlier[i]
	}
	return d
}

// quantile interpolates within a bucket, as Prometheus does.
func (d distribution) quantile(q float64) *float64 {
	if d.total() == 0 {
		return nil
	}
	rank := q * d.total()
	var floor, below float64
	for i, ceiling := range seconds {
		if d[i] >= rank {
			return new(floor + (ceiling-floor)*(rank-below)/(d[i]-below))
		}
		floor, below = ceiling, d[i]
	}
	return &floor
}

type history struct {
	mu      sync.Mutex
	last    reading
	samples []Sample // oldest first
}

func (h *history) add(now reading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.last
	if h.last = now; last.at.IsZero() {
		return
	}
	elapsed, calls, signs := now.at.Sub(last.at).Seconds(), now.calls.since(last.calls), now.signs.since(last.signs)
	h.samples = append(h.samples[max(0, len(h.samples)+1-maxSamples):], Sample{
		Time: now.at, Events: (now.events - last.events) / elapsed, Signatures: signs.total() / elapsed,
		Calls: calls.total() / elapsed, Refusals: (now.refusals - last.refusals) / elapsed,
		CallP50: calls.quantile(.5), CallP99: calls.quantile(.99), SignP99: signs.quantile(.99), LedgerLag: now.ledgerLag.Seconds(),
	})
}

func (h *history) list() []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.samples)
}
