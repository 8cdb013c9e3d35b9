//go:build !linux

package sock

import "syscall"

// LimitUnsent leaves a socket's buffer to the system.
func LimitUnsent(syscall.RawConn, int) {}
