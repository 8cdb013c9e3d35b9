package http1

import (
	"sync"
	"time"
)

// A hangup has the kernel watch a socket from its first call to its end, so that no later call costs a system call for it.
type hangup struct {
	stop func() // nil until the kernel watches

	mu       sync.Mutex
	happened bool
	onGone   func()
}

func (h *hangup) happen() {
	h.mu.Lock()
	onGone := h.onGone
	h.happened = true
	if h.mu.Unlock(); onGone != nil {
		onGone()
	}
}

func (h *hangup) tell(onGone func()) {
	h.mu.Lock()
	happened := h.happened
	h.onGone = onGone
	if h.mu.Unlock(); happened && onGone != nil {
		onGone()
	}
}

// watch calls onGone if the client leaves before stop, which must precede the
// end of the handler or of its stream. Meanwhile the body must not be read.
func (c *Conn) watch(onGone func()) (stop func()) {
	h := &c.hangup
	if h.stop == nil {
		h.stop = c.Socket.Hangup(h.happen)
	}
	if h.stop != nil {
		h.tell(onGone)
		return func() { h.tell(nil) }
	}
	c.wire.Watch(time.Time{}, onGone)
	return func() {
		c.wire.Unwatch()
		_ = c.wire.SetReadDeadline(c.Due) // the body may be still to come
	}
}
