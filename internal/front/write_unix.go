//go:build unix

package front

import "syscall"

// writeNow returns how much of p the socket took at once.
func writeNow(fd uintptr, p []byte) int {
	n, _ := syscall.Write(int(fd), p)
	return max(n, 0)
}
