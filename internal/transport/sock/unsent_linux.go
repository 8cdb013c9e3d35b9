package sock

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// LimitUnsent has a socket take no more while about that many bytes wait in it. Those in flight do not count.
func LimitUnsent(socket syscall.RawConn, bytes int) {
	_ = socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes) })
}
