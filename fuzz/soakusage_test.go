package fuzz

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// scrape returns some of the long-lived gateway's metrics.
func (s *soak) scrape(names ...string) (values []float64, _ error) {
	request := testkit.Must(http.NewRequest(http.MethodGet, "http://"+s.Admins[longLived]+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+s.adminToken)
	request.Close = true
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return nil, err
	}
	page, err := io.ReadAll(response.Body)
	for _, name := range names {
		match := regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindSubmatch(page)
		if match == nil {
			return nil, errors.Join(errors.New("the metrics lack "+name), err, response.Body.Close())
		}
		values = append(values, testkit.Must(strconv.ParseFloat(string(match[1]), 64)))
	}
	return values, errors.Join(err, response.Body.Close())
}

type holdings struct{ goroutines, descriptors int }

// within leaves room for the idle connections to the upstream, whose number follows the latest traffic.
func (h holdings) within(first holdings) bool {
	return h.goroutines <= first.goroutines+4 && h.descriptors <= first.descriptors+12
}

// atRest pauses the traffic, and waits for the counts to stop falling, or to come back to an earlier measure.
func (s *soak) atRest(tr *traffic, earlier *holdings) (h holdings) {
	tr.calling.Lock()
	defer tr.calling.Unlock()
	s.partner.transport.CloseIdleConnections()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		values, err := s.scrape("go_goroutines", "process_open_fds")
		s.must(err)
		h = holdings{int(values[0]), int(values[1])}
		if waited := time.Since(began); waited > overdue || waited > min(*soakFlag/30, 5*time.Second) && (earlier == nil || h.within(*earlier)) {
			return h
		}
	}
}

// A memoryWatch samples under traffic. Garbage comes and goes, so a leak shows in the low samples.
type memoryWatch struct {
	stop           func()
	goal, resident []float64
}

func (s *soak) watchMemory() *memoryWatch {
	ctx, cancel := context.WithCancel(s.t.Context())
	var sampler sync.WaitGroup
	w := &memoryWatch{stop: func() { cancel(); sampler.Wait() }}
	s.t.Cleanup(w.stop)
	sampler.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			values, err := s.scrape("go_memstats_next_gc_bytes", "process_resident_memory_bytes")
			if err != nil {
				s.t.Error(err)
				return
			}
			w.goal, w.resident = append(w.goal, values[0]/(1<<20)), append(w.resident, values[1]/(1<<20))
		}
	})
	return w
}

// judge compares the first and the last third. The collector's goal is twice the live heap.
func (w *memoryWatch) judge(t *testing.T) {
	if w.stop(); *soakFlag < time.Minute || t.Failed() { // too short to tell
		return
	}
	for name, samples := range map[string][]float64{"heap goal": w.goal, "resident memory": w.resident} {
		third := len(samples) / 3
		first, middle, last := lowerQuartile(samples[:third]), lowerQuartile(samples[third:2*third]), lowerQuartile(samples[2*third:])
		t.Logf("the long-lived gateway's %s in each third: %.1f, %.1f and %.1f MiB", name, first, middle, last)
		if last > first*1.2+4 {
			t.Errorf("its %s did not end flat", name)
		}
	}
}

// lowerQuartile, unlike the least, is not set by one collection during a pause in the traffic.
func lowerQuartile(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/4]
}
