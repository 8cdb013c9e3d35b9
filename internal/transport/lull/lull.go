// Package lull lets a goroutine give way to all the work that is ready, and to the network.
//
// Go's scheduler has no priorities, but it looks at its sockets only when it has run out of
// goroutines, or else every 10 ms. So one that waits for a pipe goes on after all that were ready
// to run, and together with those whose sockets are. Gosched would put it ahead of the latter.
package lull

import (
	"os"
	"runtime"
	"sync"
)

// A Pipe is waited on by one goroutine at a time. Its zero value is ready, and it keeps two descriptors once it is used.
type Pipe struct {
	mu   sync.Mutex
	r, w *os.File
}

// Await returns once the scheduler has caught up. Where pipes are not polled, it merely yields.
func (pipe *Pipe) Await() {
	pipe.mu.Lock()
	defer pipe.mu.Unlock()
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
