package bench

import (
	"runtime"
	"time"
)

// cores are those that this process may use, read before spare scheduler slots are added for a driver.
var cores = min(runtime.GOMAXPROCS(0), runtime.NumCPU())

// usage is what a process has cost so far.
type usage struct {
	cpu            time.Duration
	resident, peak int // bytes
}
