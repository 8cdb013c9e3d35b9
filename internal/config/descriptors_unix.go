//go:build unix

package config

import (
	"math"
	"syscall"
)

// Descriptors returns how many files and sockets the process may have open.
func Descriptors() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // then there is none to keep under
	return int(min(limit.Cur, math.MaxInt32))
}
