//go:build !linux

package sock

import "syscall"

// Hangup is only to be had on Linux.
func Hangup(syscall.RawConn, func()) (stop func()) { return nil }
