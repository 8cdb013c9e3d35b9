package bench

import (
	"math"
	"sync/atomic"
	"time"
)

// A histogram counts durations in buckets 1% wide, from 1 µs to over an hour.
type histogram struct {
	buckets [2300]atomic.Int64
}

const bucketWidth = 1.01

func (h *histogram) add(d time.Duration) {
	bucket := int(math.Log(max(1, float64(d)/float64(time.Microsecond))) / math.Log(bucketWidth))
	h.buckets[min(bucket, len(h.buckets)-1)].Add(1)
}

func (h *histogram) count() (total int64) {
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return total
}

// quantile returns milliseconds, or 0 if nothing was counted.
func (h *histogram) quantile(q float64) float64 {
	total, seen := h.count(), int64(0)
	for i := range h.buckets {
		if seen += h.buckets[i].Load(); seen > 0 && float64(seen) >= q*float64(total) {
			return math.Pow(bucketWidth, float64(i)+0.5) / 1000
		}
	}
	return 0
}
