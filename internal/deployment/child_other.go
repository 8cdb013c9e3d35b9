//go:build !linux

package deployment

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
