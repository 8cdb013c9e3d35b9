//go:build !linux

package bench

import (
	"errors"
)

var errNeedsLinux = errors.New("this benchmark needs Linux, to read a process's CPU time and memory")

func usageOf(int) (usage, error)   { return usage{}, errNeedsLinux }
func reserveDescriptors(int) error { return errNeedsLinux }
