//go:build unix && (!linux || race)

package sock

import "syscall"

// The announced calls, which the race detector needs in order to see that a read follows a write.
const supported = true

// Write returns how much of p the socket took at once.
func Write(fd uintptr, p []byte) int {
	n, _ := syscall.Write(int(fd), p)
	return max(n, 0)
}

func read(fd uintptr, p []byte) (int, error) { return syscall.Read(int(fd), p) }
