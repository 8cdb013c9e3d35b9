//go:build !race

package sock

import (
	"syscall"
	"unsafe"
)

const supported = true

// Write returns how much of p the socket took at once.
func Write(fd uintptr, p []byte) int {
	n, _ := call(syscall.SYS_WRITE, fd, p)
	return n
}

func read(fd uintptr, p []byte) (int, error) { return call(syscall.SYS_READ, fd, p) }

func call(number, fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
