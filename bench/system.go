package bench

import (
	"fmt"
	"os"
	"regexp"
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

func describeMachine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // which only Linux has
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("%s of %s, %s", counted(cores, "core"), model, runtime.Version())
}
