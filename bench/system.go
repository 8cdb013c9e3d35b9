package bench

import "time"

// usage is what a process has cost so far.
type usage struct {
	cpu            time.Duration
	resident, peak int // bytes
}
