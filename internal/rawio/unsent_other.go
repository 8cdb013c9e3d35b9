//go:build !linux

package rawio

import "syscall"

// LimitUnsent leaves a socket's buffer to the system.
func LimitUnsent(syscall.RawConn, int) {}
