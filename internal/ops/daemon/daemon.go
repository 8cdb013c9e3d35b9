// Package daemon is what a command that runs for long needs: an HTTP server that stops, and a bound on its garbage.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
)

// ServeHTTP serves until ctx ends. Calls then get a moment to finish, and
// streams are cut, so that none looks complete.
func ServeHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ConnContext: callers.NotePeer, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}

// Garbage may grow to a fixed amount, and a share of what is alive. Go's default,
// all of that again, would double the memory of open streams, which make none.
const (
	garbageFloor   = 12 << 20
	garbagePercent = 20
	// Calls make much. While they do, it may grow by what they make in busySpan, up to all that is alive
	// and at most maxBusyGarbage. Otherwise a line of waiting calls would have the collector slow those that run.
	busySpan, maxBusyGarbage = 2 * time.Second, 128 << 20
)

// cgroupShare of a cgroup's limit is where Go starts to collect harder. The rest is Pebble's cache and the kernel's.
const cgroupShare = 0.7

// BoundGarbage sets the collector up for a gateway.
func BoundGarbage() {
	_, _ = memlimit.Set(memlimit.WithRatio(cgroupShare)) // outside a cgroup there is no limit to keep under
	if os.Getenv("GOGC") == "" {
		setGarbageBound(collection{at: time.Now()})
		go releaseWhenQuiet()
	}
}

// releaseWhenQuiet gives the system back what a busy time has left. Go would keep it for
// minutes, as it collects only when there is new garbage. It at most doubles the collections.
func releaseWhenQuiet() {
	const quiet = 1 << 20 // bytes allocated in a second
	heap := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var before, released uint64
	for range time.Tick(time.Second) {
		metrics.Read(heap)
		allocated, alive := heap[0].Value.Uint64(), heap[1].Value.Uint64()
		if allocated-before < quiet && allocated-released > garbageFloor+alive*garbagePercent/100 {
			debug.FreeOSMemory()
			released = allocated
		}
		before = allocated
	}
}

// A collection is how things stood after one.
type collection struct {
	at        time.Time
	allocated uint64
	percent   int
}

// setGarbageBound runs again after each collection.
func setGarbageBound(last collection) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(heap)
	now, alive := collection{time.Now(), heap[2].Value.Uint64(), last.percent}, max(heap[0].Value.Uint64()+heap[1].Value.Uint64(), 4<<20)
	made := uint64(float64(now.allocated-last.allocated) * busySpan.Seconds() / max(now.at.Sub(last.at), time.Millisecond).Seconds())
	percent := int(100 * (garbageFloor + max(alive*garbagePercent/100, min(made, alive, maxBusyGarbage))) / alive)
	if percent < last.percent*9/10 || percent > last.percent*11/10 { // a change stops the world
		debug.SetGCPercent(percent)
		now.percent = percent
	}
	runtime.AddCleanup(new(*byte), setGarbageBound, now)
}

// TellAllocations tells each connection how many objects this process has allocated, until the listener closes.
// One that says "true" has the garbage collected first.
func TellAllocations(listener net.Listener) {
	var stats runtime.MemStats
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		var collect bool
		if _, _ = fmt.Fscanln(conn, &collect); collect {
			debug.FreeOSMemory()
		}
		runtime.ReadMemStats(&stats)
		_, _ = fmt.Fprintln(conn, stats.Mallocs) // the reader reports it
		_ = conn.Close()
	}
}
