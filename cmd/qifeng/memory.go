package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Garbage may grow to a fixed amount, and a share of what is alive. Go's default,
// all of that again, would double the memory of open streams, which make none.
const (
	garbageFloor   = 12 << 20
	garbagePercent = 20
)

// cgroupShare of a cgroup's limit is where Go starts to collect harder. The rest is Pebble's cache and the kernel's.
const cgroupShare = 0.7

func boundGarbage() {
	_, _ = memlimit.Set(memlimit.WithRatio(cgroupShare)) // outside a cgroup there is no limit to keep under
	if os.Getenv("GOGC") == "" {
		setGarbageBound(0)
	}
}

// setGarbageBound runs again after each collection.
func setGarbageBound(inForce int) {
	alive := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(alive)
	percent := garbagePercent + int(100*garbageFloor/max(alive[0].Value.Uint64()+alive[1].Value.Uint64(), 4<<20))
	if percent < inForce*9/10 || percent > inForce*11/10 { // a change stops the world
		debug.SetGCPercent(percent)
		inForce = percent
	}
	runtime.AddCleanup(new(*byte), setGarbageBound, inForce)
}
