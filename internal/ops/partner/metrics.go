package partner

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// metrics are an adapter's. Every label's value is a constant, or comes from the config.
type metrics struct {
	registry                *prometheus.Registry
	calls, errors           *prometheus.CounterVec
	seconds                 *prometheus.HistogramVec
	open, reloadOK, contact prometheus.Gauge
}

func newMetrics(s *server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(prometheus.WrapRegistererWithPrefix("qifeng_adapter_", registry))
	m := &metrics{
		registry: registry,
		calls:    with.NewCounterVec(prometheus.CounterOpts{Name: "calls_total", Help: "Agents' calls, by the class of their answer's status."}, []string{"route", "status"}),
		errors:   with.NewCounterVec(prometheus.CounterOpts{Name: "errors_total", Help: "Errors of the adapter's own, failed checks, and streams that ended early."}, []string{"route", "code"}),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "call_duration_seconds", Help: "From a call to its verified answer, or the start of its stream.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120},
		}, []string{"route"}),
		open:     with.NewGauge(prometheus.GaugeOpts{Name: "calls_open", Help: "Calls and streams that have not ended."}),
		reloadOK: with.NewGauge(prometheus.GaugeOpts{Name: "config_reload_ok", Help: "0 if the latest reload was refused."}),
		contact:  with.NewGauge(prometheus.GaugeOpts{Name: "key_set_timestamp_seconds", Help: "When a request for the bank's key set last got a verified answer."}),
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "bank_keys_expiry_timestamp_seconds", Help: "When no trusted bank key is left, or 0 if one has no end."}, s.bankKeysEnd)
	m.reloaded(nil)
	return m
}

func (m *metrics) Answered(route string, status int, took time.Duration) {
	m.calls.WithLabelValues(route, strconv.Itoa(status/100)+"xx").Inc()
	m.seconds.WithLabelValues(route).Observe(took.Seconds())
}

func (m *metrics) Failed(route, code string) { m.errors.WithLabelValues(route, code).Inc() }

func (m *metrics) reloaded(refusal error) {
	if refusal != nil {
		m.reloadOK.Set(0)
	} else {
		m.reloadOK.Set(1)
	}
}

func (s *server) bankKeysEnd() float64 {
	g := s.take()
	defer g.calls.Done()
	var periods []envelope.Validity
	for _, key := range g.BankKeys() {
		periods = append(periods, key.Validity)
	}
	return float64(max(0, config.CoveredUntil(periods, time.Now()).Unix()))
}
