package status

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// How a stream ends that gets no sealed end.
const (
	Left    = "left"
	Aborted = "aborted"
)

// The metrics that the status page reads back.
const (
	callSeconds = "qifeng_call_duration_seconds"
	appSeconds  = "qifeng_app_call_duration_seconds"
	callErrors  = "qifeng_call_errors_total"
	signSeconds = "qifeng_sign_duration_seconds"
	refusals    = "qifeng_refusals_total"
	streamsOpen = "qifeng_streams_open"
)

var (
	seconds       = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120}
	statusClasses = [...]string{"0xx", "1xx", "2xx", "3xx", "4xx", "5xx", "6xx", "7xx", "8xx", "9xx"}
)

// Every label's value is a constant, or comes from the config. None comes from a request.
type counts struct {
	registry                *prometheus.Registry
	calls, refusals, ended  *prometheus.CounterVec
	appCalls, callErrors    *prometheus.CounterVec
	callSeconds, appSeconds *prometheus.HistogramVec
	searches, fallbacks     *prometheus.CounterVec
	searchSeconds           *prometheus.HistogramVec
	open                    *prometheus.GaugeVec
	batchSize, signSeconds  prometheus.Observer
	signFailures, alerted   prometheus.Counter
}

func newCounts() counts {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	c := counts{
		registry:      registry,
		calls:         counter("qifeng_calls_total", "Authenticated requests, by the class of their answer's status.", "route", "status"),
		callSeconds:   histogram(callSeconds, "From a request's header to its sealed answer, or the start of its stream.", seconds, "route"),
		appCalls:      counter("qifeng_app_calls_total", "Authenticated requests of each app, by the class of their answer's status.", "app", "route", "status"),
		appSeconds:    histogram(appSeconds, "From the header of an app's request to its sealed answer, or the start of its stream.", seconds, "app"),
		callErrors:    counter(callErrors, "Authenticated requests that got an error, the gateway's own or an upstream's.", "app", "route", "code"),
		refusals:      counter(refusals, "Errors of the gateway's own, at admission (unsealed) or in a call (sealed).", "stage", "code"),
		open:          with.NewGaugeVec(prometheus.GaugeOpts{Name: streamsOpen, Help: "Open streams."}, []string{"app"}),
		ended:         counter("qifeng_streams_ended_total", "Streams that have ended.", "reason"),
		searches:      counter("qifeng_searches_total", "Searches for tools, by whether they found any.", "route", "found"),
		searchSeconds: histogram("qifeng_search_duration_seconds", "The time to narrow, retrieve and rank for one search.", seconds, "route"),
		fallbacks:     counter("qifeng_search_fallbacks_total", "Searches that had to do without an endpoint.", "route", "endpoint"),
		batchSize:     histogram("qifeng_batch_size", "Seals under one signature.", prometheus.ExponentialBuckets(1, 2, 13)).WithLabelValues(),
		signSeconds:   histogram(signSeconds, "The time to get a batch signed, with any wait for a device.", seconds).WithLabelValues(),
		signFailures:  counter("qifeng_sign_failures_total", "Batches that got no signature.").WithLabelValues(),
		alerted:       counter("qifeng_alerts_total", "Log lines marked alert=true.").WithLabelValues(),
	}
	// Prometheus misses the first increase of a series that did not begin at zero.
	for _, reason := range []envelope.Reason{
		envelope.ReasonComplete, envelope.ReasonUpstreamError, envelope.ReasonDenied, envelope.ReasonExpired,
		envelope.ReasonLimit, envelope.ReasonUnavailable, Left, Aborted,
	} {
		c.ended.WithLabelValues(string(reason))
	}
	for _, code := range []envelope.Refusal{envelope.BadSignature, envelope.BodyMismatch, envelope.Replayed, envelope.Unavailable} {
		c.refusals.WithLabelValues("admission", string(code))
	}
	return c
}

// Refused counts an unsealed refusal.
func (c *counts) Refused(code envelope.Refusal) {
	c.refusals.WithLabelValues("admission", string(code)).Inc()
}

// Answered counts a call. The code is that of the gateway's own error, if the answer is one.
func (c *counts) Answered(app, route string, status int, code string, took time.Duration) {
	class := statusClasses[status/100%10]
	c.calls.WithLabelValues(route, class).Inc()
	c.appCalls.WithLabelValues(app, route, class).Inc()
	c.appSeconds.WithLabelValues(app).Observe(took.Seconds())
	c.callSeconds.WithLabelValues(route).Observe(took.Seconds())
	if code != "" {
		c.refusals.WithLabelValues("call", code).Inc()
		c.callErrors.WithLabelValues(app, route, code).Inc()
	} else if status >= http.StatusBadRequest {
		c.callErrors.WithLabelValues(app, route, "upstream_"+class).Inc()
	}
}

// Searched counts a search that found so many tools.
func (c *counts) Searched(route string, found int, took time.Duration) {
	c.searches.WithLabelValues(route, strconv.FormatBool(found > 0)).Inc()
	c.searchSeconds.WithLabelValues(route).Observe(took.Seconds())
}

// SearchedWithout counts one for which an endpoint failed.
func (c *counts) SearchedWithout(route, endpoint string) {
	c.fallbacks.WithLabelValues(route, endpoint).Inc()
}

// StreamBegan must be followed by StreamEnded.
func (c *counts) StreamBegan(app string) { c.open.WithLabelValues(app).Inc() }

// StreamEnded takes one of the profile's reasons, or Left or Aborted.
func (c *counts) StreamEnded(app, reason string) {
	c.open.WithLabelValues(app).Dec()
	c.ended.WithLabelValues(reason).Inc()
}

// Signed counts a batch.
func (c *counts) Signed(seals int, took time.Duration, err error) {
	if err != nil {
		c.signFailures.Inc()
		return
	}
	c.batchSize.Observe(float64(seals))
	c.signSeconds.Observe(took.Seconds())
}
