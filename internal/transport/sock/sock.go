// Package sock reads, writes and watches sockets behind the scheduler's back.
//
// A call on a non-blocking socket cannot block. Announced as one that might, it
// wakes the runtime's monitor thread, which costs more than the call does. And Go's
// own poller needs a goroutine for each socket, and wakes a thread for each arrival.
package sock

import (
	"net"
	"syscall"
)

// Of returns a connection's socket, or nil if this package cannot use it.
func Of(conn net.Conn) syscall.RawConn {
	if tcp, ok := conn.(*net.TCPConn); ok && supported {
		socket, _ := tcp.SyscallConn()
		return socket
	}
	return nil
}

// A watcher hears from the poller, which it must not keep waiting.
type watcher interface{ notice(hungUp bool) }

// A ticket names a watcher to the kernel, since a descriptor may be reused while its report is on the way.
type ticket int32

type onHangup func()

func (f onHangup) notice(bool) { f() }

// Hangup calls onGone, which must not block, if the peer closes the socket before
// stop. It needs no goroutine for that. Where it cannot be had, stop is nil.
func Hangup(socket syscall.RawConn, onGone func()) (stop func()) {
	var t ticket
	if socket != nil {
		_ = socket.Control(func(fd uintptr) { t, _ = watch(fd, false, onHangup(onGone)) })
	}
	if t == 0 {
		return nil
	}
	return func() {
		t.forget()
		_ = socket.Control(unwatch)
	}
}
