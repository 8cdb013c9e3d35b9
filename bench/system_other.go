//go:build !linux

package bench

import (
	"errors"
	"fmt"
	"runtime"
)

var errNeedsLinux = errors.New("this benchmark needs Linux, to read a process's CPU time and memory")

func usageOf(int) (usage, error)   { return usage{}, errNeedsLinux }
func reserveDescriptors(int) error { return errNeedsLinux }

func describeMachine() string {
	return fmt.Sprintf("%s of %s, %s", counted(cores, "core"), runtime.GOARCH, runtime.Version())
}
