package admission

import (
	"os"
	"runtime"
	"sync"
)

// Go's scheduler has no priorities, but it looks at its sockets only when it has run out of
// goroutines, or else every 10 ms. So one that waits for a pipe goes on after all that were ready
// to run, and together with those whose sockets are. Gosched would put it ahead of the latter.
var pipe struct {
	sync.Mutex
	r, w *os.File
}

// awaitLull returns once the scheduler has caught up. Where pipes are not polled, it merely yields.
func awaitLull() {
	pipe.Lock()
	defer pipe.Unlock()
	if pipe.r == nil {
		pipe.r, pipe.w, _ = os.Pipe() // without descriptors to spare, a later round gets one
	}
	var token [1]byte
	sent := false
	polled, err := pipe.r.SyscallConn()
	if err == nil && runtime.GOOS != "windows" {
		_ = polled.Read(func(uintptr) (woken bool) {
			if sent {
				return true
			}
			_, err := pipe.w.Write(token[:])
			sent = err == nil
			return !sent
		})
	}
	if sent {
		_, _ = pipe.r.Read(token[:])
	} else {
		runtime.Gosched()
	}
}
