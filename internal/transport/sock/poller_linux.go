package sock

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Once reports have come faster than one a calmInterval for more than a burst, the poller
// rests between its looks. A wake-up then serves many sockets, and a lone one never waits.
const (
	calmInterval = 500 * time.Microsecond
	burst        = 32 * calmInterval
	rest         = 2 * time.Millisecond
)

const hungUp = syscall.EPOLLRDHUP | syscall.EPOLLHUP | syscall.EPOLLERR

// A poller has the kernel report on many sockets to one goroutine.
type poller struct {
	sockets int // an epoll
	timer   int // ends a rest, which Go's timers would do up to a millisecond late
	// bell is an epoll of those two, and Go's poller waits for it. Each
	// rings it once when it has been set, so nothing disturbs a rest.
	bell int

	mu      sync.Mutex
	last    ticket
	watched map[ticket]watcher
}

var kernel = sync.OnceValues(func() (*poller, error) {
	sockets, socketsErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	bell, bellErr := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	timer, timerErr := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	err := errors.Join(socketsErr, bellErr, timerErr, syscall.SetNonblock(bell, true),
		syscall.EpollCtl(bell, syscall.EPOLL_CTL_ADD, sockets, new(syscall.EpollEvent)),
		syscall.EpollCtl(bell, syscall.EPOLL_CTL_ADD, timer, &syscall.EpollEvent{Events: syscall.EPOLLIN | unix.EPOLLET}))
	if err != nil {
		return nil, err
	}
	waitable, err := os.NewFile(uintptr(bell), "epoll").SyscallConn()
	if err != nil {
		return nil, err
	}
	p := &poller{sockets: sockets, timer: timer, bell: bell, watched: map[ticket]watcher{}}
	go p.run(waitable)
	return p, nil
})

// watch tells w when the peer hangs up, and if it asks for input, whenever some arrives.
func watch(fd uintptr, input bool, w watcher) (ticket, error) {
	p, err := kernel()
	if err != nil {
		return 0, err
	}
	event := syscall.EpollEvent{Events: syscall.EPOLLRDHUP | syscall.EPOLLONESHOT}
	if input {
		event.Events = syscall.EPOLLRDHUP | syscall.EPOLLIN | unix.EPOLLET
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.last++; p.last == 0 || p.watched[p.last] != nil; {
		p.last++
	}
	event.Fd = int32(p.last)
	if err := syscall.EpollCtl(p.sockets, syscall.EPOLL_CTL_ADD, int(fd), &event); err != nil {
		return 0, err
	}
	p.watched[p.last] = w
	return p.last, nil
}

// forget stops the reports, but for one that is being made.
func (t ticket) forget() {
	p, _ := kernel()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watched, t)
}

// unwatch is for a socket that stays open.
func unwatch(fd uintptr) {
	p, _ := kernel()
	_ = syscall.EpollCtl(p.sockets, syscall.EPOLL_CTL_DEL, int(fd), nil)
}

func duplicate(fd uintptr) (uintptr, error) {
	twin, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return uintptr(twin), err
}

func closeDescriptor(fd uintptr) error { return syscall.Close(int(fd)) }

func (p *poller) run(bell syscall.RawConn) {
	var events [256]syscall.EpollEvent
	var calmAt time.Time // when the reports so far would have been through, at the calm rate
	_ = bell.Read(func(uintptr) (done bool) {
		collect(p.bell, events[:])
		n := p.report(events[:])
		now := time.Now()
		excess := min(max(calmAt.Sub(now), 0)+time.Duration(n)*calmInterval, 2*burst)
		if calmAt = now.Add(excess); excess > burst && n > 0 && n < len(events) {
			alarm := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(rest))}
			_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(p.timer), 0, uintptr(unsafe.Pointer(&alarm)), 0, 0, 0)
		} else {
			_ = syscall.EpollCtl(p.bell, syscall.EPOLL_CTL_MOD, p.sockets, &syscall.EpollEvent{Events: syscall.EPOLLIN | syscall.EPOLLONESHOT})
		}
		return false
	})
}

// report passes on what the kernel has at hand, and returns how much that was.
func (p *poller) report(room []syscall.EpollEvent) int {
	events := collect(p.sockets, room)
	for _, event := range events {
		p.mu.Lock()
		w := p.watched[ticket(event.Fd)]
		if p.mu.Unlock(); w != nil {
			w.notice(event.Events&hungUp != 0)
		}
	}
	return len(events)
}

// collect does not wait.
func collect(epoll int, room []syscall.EpollEvent) []syscall.EpollEvent {
	n, _, errno := syscall.RawSyscall6(syscall.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&room[0])), uintptr(len(room)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return room[:n]
}
