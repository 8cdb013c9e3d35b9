//go:build !linux

package bench

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
)

var errNeedsLinux = errors.New("the relay benchmark needs Linux, to read another process's CPU time and memory")

func (*process) usage() (usage, error)    { return usage{}, errNeedsLinux }
func reserveDescriptors(int) error        { return errNeedsLinux }
func dieWithParent() *syscall.SysProcAttr { return nil }

func describeMachine() string {
	return fmt.Sprintf("%d × %s, %s", runtime.NumCPU(), runtime.GOARCH, runtime.Version())
}
