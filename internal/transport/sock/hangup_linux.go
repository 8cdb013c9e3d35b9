package sock

import (
	"os"
	"sync"
	"syscall"
)

// hangups has the kernel report on all sockets to one goroutine.
type hangups struct {
	epoll int

	mu      sync.Mutex
	last    int32
	watched map[int32]func() // by ticket, since a descriptor may be reused while its report is on the way
}

var kernel = sync.OnceValues(func() (*hangups, error) {
	epoll, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	_ = syscall.SetNonblock(epoll, true) // so that Go's own poller waits for it, and no thread
	raw, err := os.NewFile(uintptr(epoll), "epoll").SyscallConn()
	if err != nil {
		return nil, err
	}
	h := &hangups{epoll: epoll, watched: map[int32]func(){}}
	go h.run(raw)
	return h, nil
})

// Hangup calls onGone, which must not block, if the peer closes the socket before
// stop. It needs no goroutine for that. Where it cannot be had, stop is nil.
func Hangup(socket syscall.RawConn, onGone func()) (stop func()) {
	h, err := kernel()
	if err != nil || socket == nil {
		return nil
	}
	h.mu.Lock()
	for h.last++; h.watched[h.last] != nil; {
		h.last++
	}
	ticket := h.last
	h.watched[ticket] = onGone
	h.mu.Unlock()

	stop = func() {
		h.take(ticket)
		h.control(socket, syscall.EPOLL_CTL_DEL, ticket)
	}
	if !h.control(socket, syscall.EPOLL_CTL_ADD, ticket) {
		h.take(ticket)
		return nil
	}
	return stop
}

func (h *hangups) control(socket syscall.RawConn, operation int, ticket int32) (ok bool) {
	_ = socket.Control(func(fd uintptr) {
		ok = syscall.EpollCtl(h.epoll, operation, int(fd), &syscall.EpollEvent{Events: syscall.EPOLLRDHUP | syscall.EPOLLONESHOT, Fd: ticket}) == nil
	})
	return ok
}

func (h *hangups) take(ticket int32) (onGone func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	onGone = h.watched[ticket]
	delete(h.watched, ticket)
	return onGone
}

func (h *hangups) run(epoll syscall.RawConn) { _ = epoll.Read(h.report) }

func (h *hangups) report(uintptr) (done bool) {
	var events [64]syscall.EpollEvent
	for {
		n, err := syscall.EpollWait(h.epoll, events[:], 0)
		if n <= 0 && err != syscall.EINTR {
			return false
		}
		for _, event := range events[:max(n, 0)] {
			if onGone := h.take(event.Fd); onGone != nil {
				onGone()
			}
		}
	}
}
